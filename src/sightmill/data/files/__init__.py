"""Files by their paths, wherever they are: in a folder on any file system, or in an archive."""
