"""Score a table against a model: match its columns and groups, judge its rows, and assemble the result."""
