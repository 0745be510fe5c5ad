"""Change the rows before they are measured, in ways that can be undone."""
