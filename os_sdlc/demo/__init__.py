"""The demo: scripted agents that drive the real commands in a temporary repository."""
