"""params.yaml: what it may hold, and reading and editing it."""
