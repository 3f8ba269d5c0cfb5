"""What a host's event means for the ledger, whichever host it came from."""
