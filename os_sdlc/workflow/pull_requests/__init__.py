"""The `pull_request` node: pushing a task's work for review, and following it to its merge."""
