"""Keep a model in step with its data, by updates and drift tests."""
