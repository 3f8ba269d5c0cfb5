"""Storing tasks, and handing their work out in order."""
