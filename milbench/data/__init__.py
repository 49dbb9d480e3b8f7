"""The catalogue, its downloads and cache, and the readers of users' files."""
