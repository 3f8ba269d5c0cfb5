"""Qwen Code, over the Agent Client Protocol."""
