"""Estimate the memory that cached model documents take."""


class Budget:
    """The size of the cache in bytes, and the rule for how much of it a document takes."""

    def __init__(self, size: int) -> None:
        self.size = max(size, 1)

    def weight(self, document_size: int, *, loaded: bool = False) -> int:
        """Estimate the bytes of a document, its parsed forms and, if it is `loaded`, the model's objects."""
        estimate = 4 * document_size + (50_000 if loaded else 1_000)
        # A document past the whole budget is kept alone, rather than fetched for every request.
        return min(estimate, self.size)
