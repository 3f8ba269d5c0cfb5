"""The stress run: a crowd on one ledger, killed at random, and a checker of the rules."""
