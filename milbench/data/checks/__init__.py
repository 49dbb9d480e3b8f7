"""What in a dataset would make its results mislead."""
