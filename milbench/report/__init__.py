"""Statistics over results, and their rendering."""
