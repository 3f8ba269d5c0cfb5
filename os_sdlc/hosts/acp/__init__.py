"""A client of the Agent Client Protocol. Each agent that speaks it has a short profile."""
