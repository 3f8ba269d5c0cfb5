"""What an agent is given to read."""
