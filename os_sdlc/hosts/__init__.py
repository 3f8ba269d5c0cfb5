"""Claude Code and Codex: their hooks, settings and command lines."""
