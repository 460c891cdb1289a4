"""The page of `sightmill review`."""
