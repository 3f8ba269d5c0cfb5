"""The orchestrator without a model, and the worktrees that it works in."""
