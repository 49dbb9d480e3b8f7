"""Networks as torch modules, and their trainers."""
