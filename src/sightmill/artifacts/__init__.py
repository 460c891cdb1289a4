"""The typed, versioned files that stages hand to each other."""
