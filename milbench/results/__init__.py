"""Cells, their store and their figures. Nothing here trains or draws."""
