"""Claude Code."""

import os

PROJECT_VARIABLE = "CLAUDE_PROJECT_DIR"
IDENTITY_VARIABLES = ("CLAUDECODE", "CLAUDE_CODE_SESSION_ID")
AGENT_TOOLS = ("Agent", "Task", "TaskStop", "SendMessage")
# 55 minutes: at the default of two, the host would move a long check to the background.
BASH_TIMEOUTS = {"BASH_DEFAULT_TIMEOUT_MS": "3300000", "BASH_MAX_TIMEOUT_MS": "3300000"}


def home() -> str:
    return os.path.abspath(os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~/.claude"))
