"""The read models, and the wording and drawings that the front ends share."""
