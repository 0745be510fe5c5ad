"""Hold a model's populations, and read those of a large stored model only when they are first used."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from mahal.densities.population import Population


class Unread(NamedTuple):
    """A population that is still text: what its heading states, and the function that reads it."""

    method: str
    n_rows: int | None
    n_modes: int
    read: Callable[[], Population]


class Populations:
    """A sequence of populations, one for each group. Threads that race for an unread one may each read it."""

    def __init__(self, items: Iterable[Population | Unread]) -> None:
        self._items = list(items)

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, number: int) -> Population:
        item = self._items[number]
        if isinstance(item, Unread):
            item = self._items[number] = item.read()
        return item

    def __iter__(self) -> Iterator[Population]:
        return map(self.__getitem__, range(len(self)))

    @property
    def is_read(self) -> bool:
        return not any(isinstance(each, Unread) for each in self._items)

    def headings(self) -> Iterator[tuple[str, int | None]]:
        """Yield each population's method and number of rows, without reading any."""
        for each in self._items:
            yield each.method if isinstance(each, Unread) else each.density.method, each.n_rows

    @cached_property
    def examples(self) -> list[Population]:
        """Return one population of each method and number of modes, to learn what any can do without reading all."""
        kinds = (each if isinstance(each, Unread) else each.density for each in self._items)
        numbers = {(each.method, each.n_modes): number for number, each in enumerate(kinds)}
        return [self[number] for number in numbers.values()]
