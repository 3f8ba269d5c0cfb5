"""The programs that play agents. Each has a folder here, and translates but decides nothing."""
