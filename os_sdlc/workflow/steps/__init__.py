"""What an orchestrator or a person is told to do next."""
