"""What agents hand in, and how none of it is lost."""
