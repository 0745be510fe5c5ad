"""Keeps a worker process's models between jobs, within a budget of memory."""

import gc
import sys
from types import FunctionType, ModuleType

import numpy as np
from cachetools import LRUCache

from mahal import Model


class ModelCache:
    """Keeps the models that were used last, by their tokens. One that is over the budget is kept alone."""

    def __init__(self, most_bytes: int) -> None:
        self._models = LRUCache[int, Model](most_bytes, lambda model: min(bytes_held(model), most_bytes))
        # Those used since they were measured, the latest last.
        self._used: dict[int, Model] = {}

    def get(self, token: int) -> Model | None:
        model = self._models.get(token)
        if model is not None:
            self._used.pop(token, None)
            self._used[token] = model
        return model

    def add(self, token: int, model: Model) -> None:
        """Keep a model, and measure the others again: a model grows with use, as it factors matrices on demand."""
        self._models.update(self._used | {token: model})
        self._used = {token: model}


def bytes_held(root: object) -> int:
    """Return the size of an object and of all the data that it refers to, with shared data counted once."""
    seen = set[int]()
    pending = [root]
    total = 0
    while pending:
        item = pending.pop()
        if id(item) in seen or isinstance(item, type | ModuleType | FunctionType):
            continue
        seen.add(id(item))
        total += sys.getsizeof(item)
        # The collector does not know of a view's base, which owns its cells.
        pending += [item.base] if isinstance(item, np.ndarray) else gc.get_referents(item)
    return total
