"""Counts the rows that each model has scored and flagged.

prometheus_client cannot drop a label from the files that workers share, so its series would pile up as models come
and go. These counts have a fixed number of slots instead.
"""

import os
import threading
from collections.abc import Callable, Collection, Iterator
from operator import add
from pathlib import Path
from time import monotonic
from typing import NamedTuple

import numpy as np
from prometheus_client.core import CounterMetricFamily

# At three series a model, they take under 400 KB of a scrape.
MOST_MODELS = 1000
# While every slot is taken, looking for those of deleted models would otherwise slow each score.
SWEEP_SECONDS = 1
_SLOT = np.dtype([("name", "S64"), ("scored", np.int64), ("flagged", np.int64), ("expected", np.float64)])
_FAMILIES = {
    "mahal_model_rows_scored": "Rows scored by a model.",
    "mahal_model_rows_flagged": "Rows flagged by a model.",
    "mahal_model_flags_expected": "Flags that alpha allows for among those rows.",
}


class Sums(NamedTuple):
    """A Prometheus collector of each model's rows scored and flagged, and of the flags that were to be expected."""

    counts: list[tuple[str, list[float]]]

    def collect(self) -> Iterator[CounterMetricFamily]:
        for at, (metric, meaning) in enumerate(_FAMILIES.items()):
            family = CounterMetricFamily(metric, meaning, labels=["model"])
            for name, counts in self.counts:
                family.add_metric([name], counts[at])
            yield family


class ModelCounts:
    """Keeps a slot for each model. With a folder, each worker has a file there, and reports the sums over all files."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._next_sweep = 0.0
        self._slots = np.zeros(MOST_MODELS, _SLOT)
        if folder:
            file = folder / f"models_{os.getpid()}.counts"
            file.touch()  # It may be an ended worker's, whose counts must stay.
            self._slots = np.memmap(file, _SLOT, "r+", shape=MOST_MODELS)
        self._scored = self._slots["scored"].data
        self._flagged = self._slots["flagged"].data
        self._expected = self._slots["expected"].data
        self._slot_of = {name.decode(): at for at, name in enumerate(self._slots["name"]) if name}

    def add(
        self, model: str, scored: int, flagged: int, expected: float, existing: Callable[[], Collection[str]]
    ) -> None:
        with self._lock:
            if model in self._slot_of or self._claim(model, existing):
                at = self._slot_of[model]
                self._scored[at] += scored
                self._flagged[at] += flagged
                self._expected[at] += expected  # type: ignore[call-overload]

    def among(self, models: Collection[str]) -> Sums:
        """Return the counts of those of the models that have scored."""
        sums: dict[str, list[float]] = {}
        for slots in self._of_all_workers():
            for raw_name, *counts in slots.tolist():
                name = raw_name.decode()
                if name in models:
                    sums[name] = list(map(add, sums.get(name, (0, 0, 0)), counts))
        return Sums(sorted(sums.items())[:MOST_MODELS])

    def _of_all_workers(self) -> list[np.ndarray]:
        if not self._folder:
            return [self._slots]
        return [np.fromfile(file, _SLOT) for file in self._folder.glob("models_*.counts")]

    def _claim(self, model: str, existing: Callable[[], Collection[str]]) -> bool:
        """Give a model a slot, if need be a deleted model's, and return whether there was one."""
        if len(self._slot_of) == MOST_MODELS and monotonic() >= self._next_sweep:
            self._next_sweep = monotonic() + SWEEP_SECONDS
            for deleted in self._slot_of.keys() - existing():
                self._slots[self._slot_of.pop(deleted)] = b"", 0, 0, 0
        if len(self._slot_of) == MOST_MODELS:
            return False
        at = int(np.argmax(self._slots["name"] == b""))
        self._slot_of[model] = at
        self._slots["name"][at] = model.encode()
        return True
