"""Folds, metrics, the runner and the result store."""
