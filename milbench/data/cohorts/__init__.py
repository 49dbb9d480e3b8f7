"""From sheets and columns to bags with targets and patients."""
