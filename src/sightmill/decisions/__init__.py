"""The journal of labels and picks, and the copies of the images that were labelled."""
