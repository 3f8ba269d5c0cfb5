"""Putting what an agent printed into words that are alike on every host."""


class Narrator:
    """For plain text."""
