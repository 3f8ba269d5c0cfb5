"""A whole night on a real repository, with `kill -9` everywhere."""
