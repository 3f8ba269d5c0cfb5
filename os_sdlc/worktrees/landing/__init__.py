"""The git side of landing: stacking tasks' work on a base, and moving that base."""
