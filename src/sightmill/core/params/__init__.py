"""params.yaml: what it may hold, reading and editing it, and the presets."""
