"""Long checks: running them, and sharing the machine between them."""
