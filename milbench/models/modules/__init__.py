"""The networks as torch modules: definitions only."""
