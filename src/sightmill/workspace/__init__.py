"""A workspace: making, upgrading and locking it, its dataset, and its versions."""
