"""Choosing images to label, and the page on which to label them."""
