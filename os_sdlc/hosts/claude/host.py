"""Claude Code."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from os_sdlc.errors import Problem
from os_sdlc.hosts.claude import (
    BASH_TIMEOUTS,
    IDENTITY_VARIABLES,
    PROJECT_VARIABLE,
    home,
    transcripts,
)
from os_sdlc.hosts.claude.transcripts import ClaudeNarrator
from os_sdlc.hosts.narration import Narrator
from os_sdlc.hosts.protocol import Hooks, Host, Identity, Transcripts

if TYPE_CHECKING:
    from os_sdlc.hosts.launch import Launch
    from os_sdlc.hosts.session import Report, Session
    from os_sdlc.hosts.setup import Setup

_LSOF_SECONDS = 10  # it can hang on a network disk that has gone


class ClaudeCode(Host):
    title = "Claude Code"
    how_to_install = "npm install -g @anthropic-ai/claude-code"
    default_variables = BASH_TIMEOUTS
    reports_cost = True
    restricting_arguments = (
        *("--disallowed-?tools", "--tools", "--restricted", "--agent", "--settings"),
        "--permission-mode[= ]plan",
    )
    identity_variables = IDENTITY_VARIABLES
    settings_folder = ".claude"
    project_variable = PROJECT_VARIABLE

    def argv(self, launch: Launch) -> list[str]:
        from os_sdlc.hosts.claude.launch import argv

        return argv(launch)

    def session(self, launch: Launch, brief: str) -> Session:
        from os_sdlc.hosts.claude.launch import ClaudeSession

        return ClaudeSession(brief, saved="--no-session-persistence" not in launch.arguments)

    def explain_exit(self, report: Report, status: int, stderr_tail: str) -> Report:
        from os_sdlc.hosts.session import explain_by_stderr

        return explain_by_stderr(report, status, stderr_tail)

    def check_launch(self, launch: Launch) -> None:
        from os_sdlc.hosts.claude.launch import check

        check(launch)
        if launch.node.effort:
            self._check_effort(launch.node.name, launch.node.effort)

    def defines_agent(self, launch: Launch) -> bool:
        from os_sdlc.hosts.claude.agents import definition_for, is_given

        return is_given(launch) or definition_for(launch).file is not None

    def _check_effort(self, node: str, effort: str) -> None:
        """The host would only warn of a level that it lacks, where nobody reads, and go on."""
        warning = self.ask(f"--effort={effort}", "--version").stderr
        if "Unknown --effort" in warning:
            levels = warning.partition("Valid values: ")[2].partition(".")[0]
            message = f"Claude Code has no effort {effort}, which node {node} names"
            remedy = f"use one of {levels}" if levels else "see the levels in `claude --help`"
            raise Problem("host_unsupported", message, remedy)

    def check_login(self, arguments: Sequence[str]) -> None:
        if '"loggedIn": false' in self.ask("auth", "status").stdout:
            raise Problem("host_logged_out", "Claude Code is not logged in", "claude auth login")

    def narrator(self) -> Narrator:
        return ClaudeNarrator()

    def open_command(self, session_id: str) -> list[str]:
        return ["claude", "--resume", session_id]

    def identity(self, environment: Mapping[str, str]) -> Identity | None:
        session_id = environment.get("CLAUDE_CODE_SESSION_ID")  # its subagents have the same
        return Identity(session_id) if session_id else None

    def current_task(self) -> str | None:
        return _own_task_id() if os.environ.get("CLAUDECODE") else None

    def is_sandboxing_us(self) -> bool:
        # Its sandbox may let the API through, but a host must also write its own home folder.
        sandboxed = bool(os.environ.get("SANDBOX_RUNTIME"))
        return sandboxed and not os.access(os.path.expanduser("~"), os.W_OK)

    def home(self) -> str:
        return home()

    @property
    def hooks(self) -> Hooks:
        from os_sdlc.hosts.claude import hooks

        return hooks

    @property
    def transcripts(self) -> Transcripts:
        return transcripts

    @property
    def setup(self) -> Setup:
        from os_sdlc.hosts.claude.setup import ClaudeSetup

        return ClaudeSetup()


def _own_task_id() -> str | None:
    """It is in no variable, but the task's shell leads our session and writes `tasks/ID.output`."""
    found = re.search(r"/tasks/([\w-]+)\.output$", _stdout_of(os.getsid(0)), re.MULTILINE)
    return found[1] if found else None


def _stdout_of(pid: int) -> str:
    import subprocess

    try:
        if sys.platform == "linux":
            return os.readlink(f"/proc/{pid}/fd/1")
        lsof = ["lsof", "-a", "-p", str(pid), "-d", "1", "-Fn"]
        return subprocess.run(lsof, capture_output=True, text=True, timeout=_LSOF_SECONDS).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""
