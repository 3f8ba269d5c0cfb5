"""The commands, by topic. `declaring.py` says which module has which."""
