"""OpenCode, over the Agent Client Protocol."""
