"""The Client, and a module for each of its operations. They sweep and transact, and never print."""
