"""Long checks: running them, sharing the machine between them, and the stop guard."""
