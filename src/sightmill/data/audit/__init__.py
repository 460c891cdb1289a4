"""What is wrong with a dataset: unreadable files, duplicates, leaks, and classes that cannot be scored."""
