"""Ranks and tests. Numbers in, numbers out."""
