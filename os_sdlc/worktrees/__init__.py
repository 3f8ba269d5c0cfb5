"""The checkouts that we make for tasks: making, checking and removing them."""
