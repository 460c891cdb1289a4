"""One file a network. Each lists its specs in `NETWORKS`, and needs no registering elsewhere."""
