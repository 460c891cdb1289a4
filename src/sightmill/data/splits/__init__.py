"""Put each image in a split, and keep it there."""
