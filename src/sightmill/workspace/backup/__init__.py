"""Keep all of a workspace in git and its DVC remote, get it back from there, and keep its clones in step.

The DVC remote has the files, by their hash. The branch sightmill/backup has one small file that names them.
Git takes a push only on top of what it has, so of two clones that push at once, one merges and tries again.
"""
