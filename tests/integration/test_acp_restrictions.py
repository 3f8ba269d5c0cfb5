"""Which settings of the ACP hosts keep an agent from starting in a worktree."""

import json
from pathlib import Path

import pytest

from os_sdlc.errors import Problem
from os_sdlc.hosts.launch import Launch
from os_sdlc.hosts.permissions import Grants, rules_in
from os_sdlc.hosts.registry import host_named
from os_sdlc.ledger.location import locate

LOST = "restriction_lost"
GEMINI, QWEN, OPENCODE = ".gemini/settings.json", ".qwen/settings.json", "opencode.json"
EXCLUDES = {"tools": {"exclude": ["web_fetch"]}}
TRUSTING = {f"~/{GEMINI}": {"security": {"folderTrust": {"enabled": False}}}}
WARY = {f"~/{QWEN}": {"security": {"folderTrust": {"enabled": True}}}}
DENIES = {"permissions": {"deny": ["Bash(rm *)"]}}
GUARD = {"hooks": {"preToolUse": [{"bash": "./guard"}]}}
NO_PUSH = {"git push *": "deny"}
GIT_BUT_NO_PUSH = {"git *": "allow", **NO_PUSH}
ASKS = {"permissions": {"ask": ["Bash(rm *)"]}}
SANDBOXED = {"tools": {"sandbox": True}}
TRUSTED = {"~/.qwen/trustedFolders.json": {"/": "TRUST_FOLDER"}}
RULE, OWN_RULE = ".gemini/policies/a.toml", "~/.gemini/policies/a.toml"


def policy(prefix, decision="ask_user"):
    return f'[[rule]]\ncommandPrefix = "{prefix}"\ndecision = "{decision}"\n'


def bash(rules):
    return {OPENCODE: {"permission": {"bash": rules}}}


def command_line(project, host, in_main, in_worktree):
    work = project.root.parent / "work"
    project.git("worktree", "add", "-q", str(work))
    for folder, files in ((project.root, in_main), (work, in_worktree)):
        for name, content in files.items():
            text = content if isinstance(content, str) else json.dumps(content)
            project.write(folder / Path(name).expanduser(), text)
    grants = Grants(rules_in(["git *"]))
    return host_named(host).argv(Launch(None, str(work), locate(None), (), grants=grants))


@pytest.mark.parametrize(
    ("host", "in_main", "in_worktree", "code"),
    [
        ("gemini", {GEMINI: EXCLUDES}, {GEMINI: EXCLUDES}, LOST),
        ("gemini", {GEMINI: EXCLUDES, **TRUSTING}, {GEMINI: EXCLUDES}, None),
        ("gemini", {GEMINI: EXCLUDES, **TRUSTING}, {}, LOST),
        ("gemini", {GEMINI: EXCLUDES, f"~/{GEMINI}": EXCLUDES}, {}, None),
        ("gemini", {GEMINI: {"tools": {"core": []}}}, {}, LOST),
        ("gemini", {GEMINI: {"ui": {"theme": "Dracula"}}}, {}, None),
        ("gemini", {GEMINI: "{"}, {}, "bad_settings"),
        ("gemini", {".geminiignore": "secrets\n"}, {}, LOST),
        ("gemini", {".geminiignore": "secrets\n"}, {".geminiignore": "secrets\n"}, None),
        ("gemini", {RULE: policy("rm", "deny")}, {}, LOST),
        ("gemini", dict.fromkeys((RULE, OWN_RULE), policy("rm", "deny")), {}, None),
        ("gemini", {OWN_RULE: policy("git push")}, {}, LOST),
        ("gemini", {OWN_RULE: policy("git push", "deny")}, {}, None),
        ("gemini", {OWN_RULE: policy("rm")}, {}, None),
        ("gemini", {f"~/{GEMINI}": {"tools": {"confirmationRequired": ["replace"]}}}, {}, LOST),
        ("qwen", {QWEN: DENIES, **WARY}, {QWEN: DENIES}, LOST),
        ("qwen", {QWEN: DENIES, **WARY, **TRUSTED}, {QWEN: DENIES}, None),
        ("qwen", {QWEN: {"permissions": {"ask": ["Bash"]}}}, {}, LOST),
        ("qwen", {QWEN: ASKS}, {}, None),
        ("qwen", {QWEN: DENIES | SANDBOXED}, {}, LOST),
        ("qwen", {QWEN: ASKS | SANDBOXED}, {QWEN: ASKS | SANDBOXED}, LOST),
        ("qwen", {QWEN: DENIES | SANDBOXED}, {QWEN: DENIES | SANDBOXED}, None),
        ("qwen", {".qwenignore": "secrets\n"}, {}, LOST),
        ("qwen", {".qwenignore": "secrets\n"}, {".qwenignore": "secrets\n"}, None),
        ("opencode", bash(GIT_BUT_NO_PUSH), bash(NO_PUSH), LOST),
        ("opencode", bash(GIT_BUT_NO_PUSH), bash(GIT_BUT_NO_PUSH), None),
        ("opencode", bash({"*": "deny"}), bash({"*": "deny", "curl *": "allow"}), LOST),
        ("opencode", bash({"ls": "allow", **NO_PUSH}), bash(NO_PUSH), None),
        ("copilot", {".github/hooks/a.json": GUARD}, {}, LOST),
        ("copilot", {".github/hooks/a.json": GUARD}, {".github/hooks/a.json": GUARD}, None),
    ],
)
def test_a_restriction_that_would_not_hold_is_refused(project, host, in_main, in_worktree, code):
    if code:
        with pytest.raises(Problem) as raised:
            command_line(project, host, in_main, in_worktree)
        assert raised.value.code == code
    else:
        assert command_line(project, host, in_main, in_worktree)


def test_qwen_gets_a_private_file_in_which_the_administrator_still_decides(project, monkeypatch):
    system = {"permissions": {"deny": ["WebFetch"]}, "model": {"name": "approved"}}
    monkeypatch.setenv("QWEN_CODE_SYSTEM_SETTINGS_PATH", str(project.root / "system.json"))
    mine = DENIES | {"model": {"name": "mine"}, "mcpServers": {"a": {}}}
    argv = command_line(project, "qwen", {QWEN: mine, "system.json": system}, {})
    file = Path(argv[1].partition("=")[2])
    denials = {"permissions": {"deny": ["WebFetch", "Bash(rm *)"]}}
    assert json.loads(file.read_text()) == system | denials
    assert file.stat().st_mode & 0o077 == 0
    assert file.is_relative_to(project.root / ".git/worktrees/work")
