"""The decisions made in `review`: where they are kept, and what they do to a dataset."""
