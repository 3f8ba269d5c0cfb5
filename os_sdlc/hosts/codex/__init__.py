"""Codex."""

import os

PROJECT_VARIABLE = None
IDENTITY_VARIABLES = ("CODEX_THREAD_ID", "CODEX_SESSION_ID")
AGENT_TOOLS = ("_agent",)


def home() -> str:
    return os.path.abspath(os.environ.get("CODEX_HOME") or os.path.expanduser("~/.codex"))
