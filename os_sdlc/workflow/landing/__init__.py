"""The rules by which a task's work reaches its base."""
