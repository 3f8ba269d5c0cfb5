"""Reading a backlog: a file of tasks, as a list or as Markdown."""
