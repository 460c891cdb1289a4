"""The answers that a server gave, and whether they have drifted."""
