"""What every command does first, in place of a daemon."""
