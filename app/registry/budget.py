"""How much memory the documents may take, and how each is counted."""


class Budget:
    def __init__(self, size: int) -> None:
        self.size = max(size, 1)

    def weight(self, document_size: int, *, loaded: bool = False) -> int:
        """The document, room for its parsed forms, and the objects of a loaded model."""
        estimate = 4 * document_size + (50_000 if loaded else 1_000)
        # A document past the whole budget is kept alone, rather than fetched for every request.
        return min(estimate, self.size)
