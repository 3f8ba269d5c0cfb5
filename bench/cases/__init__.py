"""Each case takes the lab, and yields rows of the report."""
