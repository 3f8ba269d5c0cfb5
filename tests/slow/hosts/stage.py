"""Running our own copies of the real hosts, with an empty environment and only loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from tests.slow.hosts.model import Model
from tests.support.programs import BIN, CHECKOUT, missing, require, unshare
from tests.support.project import finish

HOSTS = CHECKOUT / ".hosts/node_modules/.bin"
NODE = CHECKOUT / ".hosts/node/bin"
PORT = 8099  # free, since the network namespace is the test's own
KEY = "a-key-for-the-scripted-model"

# Runs in the new namespace: listen there, hand the socket to the test, and become the command.
_ENTER = f"""
import os, socket, subprocess, sys
subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
ours = socket.create_server(("127.0.0.1", {PORT}))
with ours, socket.socket(fileno=int(sys.argv[1])) as test:
    socket.send_fds(test, [b"."], [ours.fileno()])
os.execvp(sys.argv[2], sys.argv[2:])
"""

# By default the sandbox may write all of /tmp, which would hide its denials from a test there.
_CODEX_CONFIG = f"""
model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
agents.max_concurrent_threads_per_session = 8
sandbox_workspace_write.exclude_slash_tmp = true

[model_providers.scripted]
name = "scripted"
base_url = "http://127.0.0.1:{PORT}/v1"
env_key = "SCRIPTED_KEY"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
"""

_API = f"http://127.0.0.1:{PORT}"
_FOR_ACP = {
    "OPENCODE_DISABLE_MODELS_FETCH": "1",
    "OPENCODE_DISABLE_AUTOUPDATE": "1",
    "GEMINI_API_KEY": KEY,
    "GOOGLE_GEMINI_BASE_URL": _API,
    "GEMINI_MODEL": "gemini-2.5-pro",
    "COPILOT_OFFLINE": "true",
    "COPILOT_PROVIDER_BASE_URL": f"{_API}/copilot/v1",
    "COPILOT_MODEL": "gpt-4.1",
}
_NO_STATISTICS = {"privacy": {"usageStatisticsEnabled": False}}
_PRICED = {"cost": {"input": 3, "output": 15}, "limit": {"context": 200_000, "output": 8000}}
OPENCODE_SETTINGS = ".config/opencode/opencode.json"
_ACP_SETTINGS = {
    OPENCODE_SETTINGS: {
        "model": "scripted/one",
        "provider": {
            "scripted": {
                "npm": "@ai-sdk/openai-compatible",
                "options": {"baseURL": f"{_API}/opencode/v1", "apiKey": KEY},
                "models": {"one": _PRICED, "two": _PRICED},
            }
        },
    },
    ".gemini/settings.json": {
        **_NO_STATISTICS,
        "security": {"auth": {"selectedType": "gemini-api-key"}},
    },
    ".qwen/settings.json": {
        **_NO_STATISTICS,
        "security": {"auth": {"selectedType": "openai"}},
        "model": {"name": "one"},
        "modelProviders": {
            "openai": [
                {"id": id, "envKey": "SCRIPTED_KEY", "baseUrl": f"{_API}/qwen/v1"}
                for id in ("one", "two")
            ]
        },
        "memory": dict.fromkeys(
            ("enableManagedAutoMemory", "enableManagedAutoDream", "enableAutoSkill"), False
        ),
        "ui": {"enableFollowupSuggestions": False},
        # Its socket for this would go in /tmp, since a test's own folder has too long a path.
        "agents": {"crossSessionMessaging": False},
    },
}


class Stage:
    def __init__(self, project):
        if not (HOSTS / "copilot").exists():
            missing("the private copy of the host CLIs (make hosts)")
        require("ip")
        self._unshare = unshare("n")
        self.project = project
        self.model = None
        self._children = []
        home = Path.home()
        (home / ".codex").mkdir()
        trust = f'[projects."{project.root}"]\ntrust_level = "trusted"\n'
        (home / ".codex/config.toml").write_text(_CODEX_CONFIG + trust)
        first_run = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": [KEY[-20:]], "rejected": []},
            "projects": {str(project.root): {"hasTrustDialogAccepted": True}},
        }
        (home / ".claude.json").write_text(json.dumps(first_run))
        for folder, settings in _ACP_SETTINGS.items():
            project.write(home / folder, json.dumps(settings))
        inherited = ("HOME", "TMPDIR", "LANG", "GIT_", "OS_SDLC_")
        self.environment = {
            **{name: value for name, value in os.environ.items() if name.startswith(inherited)},
            "PATH": f"{HOSTS}:{NODE}:{BIN}:/usr/bin:/bin:/usr/sbin:/sbin",
            "SHELL": "/bin/bash",
            "SCRIPTED_KEY": KEY,
            "ANTHROPIC_API_KEY": KEY,
            "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{PORT}",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_MAX_RETRIES": "0",
            **_FOR_ACP,
        }

    def add_to_codex_config(self, text):
        with open(Path.home() / ".codex/config.toml", "a") as config:
            config.write(text)

    def use_a_plan(self):
        """Log Claude Code in as a subscriber, since an API key has no plan limits."""
        self.environment["CLAUDE_CODE_OAUTH_TOKEN"] = self.environment.pop("ANTHROPIC_API_KEY")

    def spawn(self, cast, *command):
        if command[0] == "codex":  # a person's own session, with the line that `setup` asks for
            (Path.home() / ".profile").write_text(f'export PATH="$PATH:{BIN}"\n')
        self.model = self.model or Model(cast)
        here, there = socket.socketpair()
        with here:
            with there:
                child = subprocess.Popen(
                    [
                        *self._unshare,
                        sys.executable,
                        "-c",
                        _ENTER,
                        str(there.fileno()),
                        *map(str, command),
                    ],
                    cwd=self.project.root,
                    env=self.environment,
                    pass_fds=[there.fileno()],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    text=True,
                    start_new_session=True,
                )
            self._children.append(child)
            _, [listener], _, _ = socket.recv_fds(here, 1, 1)
        self.model.serve(socket.socket(fileno=listener))
        return child

    def recast(self):
        """Let the next command bring a cast of its own, and forget the requests so far."""
        self.model.close()
        self.model = None

    def run(self, cast, *command):
        result = finish(self.spawn(cast, *command), timeout=180)
        if self.model.errors:
            raise self.model.errors[0]
        return result

    def session(self, host, cast, prompt="Orchestrate.", *arguments):
        """A headless session, which has only what `setup` installed."""
        commands = {
            "claude": ["claude", "-p", prompt, "--permission-mode", "default"],
            "codex": [
                "codex",
                "exec",
                "-s",
                "workspace-write",
                "--dangerously-bypass-hook-trust",
                prompt,
            ],
        }
        result = self.run(cast, *commands[host], *arguments)
        assert result.status == 0, result
        return result

    def close(self):
        for child in self._children:
            if child.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGKILL)
                child.communicate()
        if self.model:
            self.model.close()


def edit_hooks(project, host, edit):
    path = (
        project.root / {"claude": ".claude/settings.local.json", "codex": ".codex/hooks.json"}[host]
    )
    settings = json.loads(path.read_text())
    path.write_text(json.dumps({**settings, "hooks": edit(settings["hooks"])}))
