"""From a cohort's sheets to one table with a row per slide."""
