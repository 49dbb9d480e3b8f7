"""A model as it was asked for: its name, its settings and the registry."""
