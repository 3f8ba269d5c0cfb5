"""The rules: routing, settling, handing out, and noticing what has ended."""
