"""From a user's files to TFRecords: reading, normalising, splitting."""
