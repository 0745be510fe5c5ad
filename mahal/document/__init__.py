"""Define the model document, in which a model is saved, sent and stored."""
