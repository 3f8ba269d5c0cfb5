"""A task's worktree, from making it ready to clearing it away."""
