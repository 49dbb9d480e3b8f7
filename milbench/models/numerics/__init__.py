"""Array routines that the methods share."""
