"""Say in words why rows are flagged."""
