"""Describe normal rows, and measure how far other rows lie from them. Each folder is one kind of density."""
