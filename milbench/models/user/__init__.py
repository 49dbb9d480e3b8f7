"""Finding, fingerprinting and adapting users' code."""
