"""What targets mean: one module per task."""
