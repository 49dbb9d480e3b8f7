"""Which cells a report compares, and under which names."""
