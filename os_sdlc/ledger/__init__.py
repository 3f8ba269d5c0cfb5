"""All SQL: finding and opening the ledger, its schema, and a module for each table."""
