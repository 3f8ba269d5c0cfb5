"""Codex."""

import os

PROJECT_VARIABLE = None
AGENT_TOOLS = ("_agent",)


def home() -> str:
    return os.path.abspath(os.environ.get("CODEX_HOME") or os.path.expanduser("~/.codex"))
