"""One function for each command. `public.py` has those that `import sightmill` offers."""
