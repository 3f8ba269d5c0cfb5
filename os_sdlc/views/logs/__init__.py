"""The read model of `logs`. It reads a page at a time, from a position that can be saved."""
