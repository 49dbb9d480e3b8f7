"""Where and in what order fits run."""
