"""Hold what a model has learnt: a population for all rows, or one for each group."""
