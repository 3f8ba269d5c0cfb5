"""The read model as web pages. Only this package needs the `web` extra."""
