"""What the operating system provides: files, locks, process groups, shell syntax and git."""
