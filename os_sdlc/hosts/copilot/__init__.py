"""Copilot CLI, over the Agent Client Protocol."""
