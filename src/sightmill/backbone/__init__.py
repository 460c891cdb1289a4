"""Images in, features out, through the cache. It is the only place that runs frozen layers."""
