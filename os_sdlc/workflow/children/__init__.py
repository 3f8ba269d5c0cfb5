"""Tasks that do a part of another task."""
