"""How squared distances are distributed for normal rows, and so what p-value each has."""
