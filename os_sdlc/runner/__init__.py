"""The orchestrator without a model."""
