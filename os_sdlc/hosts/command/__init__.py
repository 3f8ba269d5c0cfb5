"""Any shell command, as `run --agent-command` gives it."""
