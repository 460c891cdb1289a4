"""MLflow runs and model versions. "The store" is always MLflow's: a workspace's own, or a server."""
