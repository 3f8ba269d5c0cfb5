"""The benchmark: `make bench`. Whole processes, timed in turn, as ratios to a baseline."""
