"""A map, drawn."""
