"""The checkouts that we make for implementations: making, checking and removing them."""
