"""A whole experiment as a file."""
