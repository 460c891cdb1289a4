"""The model's HTTP server."""
