"""Which rows and slides are left out, and whether that would bias a figure."""
