"""Content as text, LaTeX, HTML and pictures."""
