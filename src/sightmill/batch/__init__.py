"""A folder of photos that keeps growing: the sheet of their answers, and their copies sorted by answer."""
