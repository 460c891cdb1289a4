"""A workspace's versions: judging, registering, tagging, scoring, pruning and pushing them."""
