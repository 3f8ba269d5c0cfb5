"""Codex."""

import os


def home() -> str:
    return os.path.abspath(os.environ.get("CODEX_HOME") or os.path.expanduser("~/.codex"))
