"""Reading a `run` script, to find what would let a broken check pass. Nothing here runs one."""
