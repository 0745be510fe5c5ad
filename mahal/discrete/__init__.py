"""Judge the cells that hold text by how often the like happened: labels, and words where a number belongs."""
