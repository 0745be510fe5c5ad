"""Score rows in time order: batch by batch, in streams, and with their episodes."""
