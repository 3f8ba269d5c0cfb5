"""One read model, and the ways to show it."""
