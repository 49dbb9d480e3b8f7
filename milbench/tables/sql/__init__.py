"""The SQL of --where, --column and --join: checking it, running it, and writing it for users to paste."""
