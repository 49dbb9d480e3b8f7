"""Users' own split files."""
