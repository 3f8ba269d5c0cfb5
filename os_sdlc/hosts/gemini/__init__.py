"""Gemini CLI, over the Agent Client Protocol."""
