"""Datasets on disk, in a form that is memory-mapped instead of parsed."""
