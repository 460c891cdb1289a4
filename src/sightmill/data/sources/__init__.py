"""Recognise a dataset's layout, and list its files with their labels."""
