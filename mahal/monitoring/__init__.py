"""Keeping a model in step with its data: updates and drift."""
