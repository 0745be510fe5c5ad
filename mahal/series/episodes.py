"""Stretches of flagged rows: when each began and ended, its peak, and the sensors behind it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, overload

import numpy as np

from mahal.arrays import Floats, Indices
from mahal.covariance.relations import Relations
from mahal.densities.forecast.charts import LONG
from mahal.densities.forecast.moving import stretches
from mahal.densities.forecast.trace import Trace
from mahal.errors import listed
from mahal.explain.explanations import Explanations
from mahal.populations.groups import Label
from mahal.tables import Times

Episode = dict[str, Any]

# Flags with up to this many rows between them are one episode, as they may stem from the same errors.
MOST_QUIET = LONG
MOST_FEATURES = 5
_FEATURE_FIELDS = "name", "value", "expected", "usual", "contribution"


class Open(NamedTuple):
    """An episode, the position of its `sensor` if that is frozen, and the slots since its first flag and its last."""

    episode: Episode
    sensor: int | None
    age: int
    quiet: int

    def after(self, n_slots: int) -> "Open":
        return self._replace(age=self.age + n_slots, quiet=self.quiet + n_slots)


@dataclass(frozen=True, eq=False)
class Watched:
    """One machine's part of a batch: its `rows` among the table's `values`, and the episodes that were open `before`.

    The batch's rows are numbered from `first_row`.
    """

    trace: Trace
    rows: Indices
    p_values: Floats
    alpha: float
    threshold: float
    features: tuple[str, ...]
    values: Floats
    times: Times | None
    group: Label | None
    first_row: int = 0
    before: Sequence[Open] = ()

    @cached_property
    def episodes(self) -> list[Open]:
        """All of them, open or not."""
        earlier = list(self.before)
        episodes: list[Open] = []
        for sensor, slots in [(None, self._deviating_slots()), *self.trace.frozen.items()]:
            own = self._episodes_of(slots, sensor)
            # A sensor may also have a closed episode here, which it shares with one that is still frozen.
            going_on = [
                each for each in earlier if own and each.sensor == sensor and each.quiet + slots[0] <= MOST_QUIET
            ]
            if going_on:
                earlier.remove(going_on[0])
                begun = going_on[0].after(self.trace.timeline.length)
                own[0] = own[0]._replace(episode=_joined(begun.episode, own[0].episode), age=begun.age)
            episodes += own
        episodes[:0] = (each.after(self.trace.timeline.length) for each in earlier)
        return [each._replace(episode=each.episode | {"open": each.quiet <= MOST_QUIET}) for each in episodes]

    def _deviating_slots(self) -> Indices:
        timeline = self.trace.timeline
        slots = timeline.slots[self.p_values[timeline.rows] < self.alpha]
        if not self.trace.frozen:
            return slots
        # A frozen sensor flags its row whatever the others do, so there the p-value says nothing of them.
        has_frozen = np.isin(slots, np.concatenate(list(self.trace.frozen.values())))
        return slots[~has_frozen | (self.trace.distances[slots] > self.threshold)]

    def _episodes_of(self, slots: Indices, sensor: int | None) -> list[Open]:
        if not len(slots):
            return []
        trace, (firsts, lasts) = self.trace, stretches(slots, MOST_QUIET + 1)
        distances = trace.distances[slots] if sensor is None else np.full(len(slots), Relations.NEAREST_BREAK)
        peaks = np.lexsort((-distances, np.repeat(firsts, lasts - firsts + 1)))[firsts]
        first_rows, last_rows, peak_rows = (
            self.rows[trace.timeline.rows[trace.timeline.slots.searchsorted(slots[each])]]
            for each in (firsts, lasts, peaks)
        )
        if sensor is None:
            values = trace.columns[:, slots[peaks]].T  # Without those of frozen sensors.
        else:
            values = np.where(np.arange(len(self.features)) == sensor, self.values[peak_rows], np.nan)
        parts = trace.explain(slots[peaks], values)
        why = Explanations.of(peak_rows, self.features, values, distances[peaks] ** 2, parts)
        fields = {
            "first_row": (first_rows + self.first_row).tolist(),
            "last_row": (last_rows + self.first_row).tolist(),
            "start": self.times.texts(first_rows) if self.times else [None] * len(firsts),
            "end": self.times.texts(last_rows) if self.times else [None] * len(firsts),
            "n_flagged": (lasts - firsts + 1).tolist(),
            "peak_row": (peak_rows + self.first_row).tolist(),
            "peak_distance": distances[peaks].tolist(),
            "reason": why.reasons,
            "features": _leading_features(why),
        }
        shared: Episode = {} if self.group is None else {"group": self.group}
        shared["kind"] = "deviation" if sensor is None else "frozen"
        ages, quiets = ((trace.timeline.length - 1 - slots[each]).tolist() for each in (firsts, lasts))
        return [
            Open(shared | dict(zip(fields, own, strict=True)), sensor, age, quiet)
            for age, quiet, *own in zip(ages, quiets, *fields.values(), strict=True)
        ]

    def unfinished(self) -> list[Open]:
        """The open episodes, and the sensors that froze together with one that still is."""
        kept = [each for each in self.episodes if each.sensor is None and each.episode["open"]]
        for together in self._frozen_together():
            if any(each.episode["open"] for each in together):
                kept += together
        return kept

    def _frozen_together(self) -> list[list[Open]]:
        """Group the episodes of frozen sensors by when they began, the earliest first."""
        frozen = [each for each in self.episodes if each.sensor is not None]
        if not frozen:
            return []
        frozen.sort(key=lambda each: (-each.age, each.sensor))
        firsts, lasts = stretches(-np.array([each.age for each in frozen], np.intp), MOST_QUIET)
        return [frozen[first : last + 1] for first, last in zip(firsts, lasts, strict=True)]

    def reported(self) -> Iterator[Episode]:
        """Sensors that froze together, as they do when a logger hangs, share one episode."""
        yield from (each.episode for each in self.episodes if each.sensor is None)
        for together in self._frozen_together():
            longest, earliest = min(together, key=lambda each: each.quiet).episode, together[0].episode
            features = [each.episode["features"][0] for each in together]
            reason = f"{listed(each['name'] for each in features)} are stuck" if together[1:] else earliest["reason"]
            yield _joined(earliest, longest) | {
                "n_flagged": max(each.episode["n_flagged"] for each in together),
                "reason": reason,
                "features": features,
                "open": longest["open"],
            }


@dataclass(frozen=True, eq=False)
class Episodes(Sequence[Episode]):
    """Of all machines, in the order in which they began. They are found when they are first looked at."""

    machines: Sequence[Watched]

    def __repr__(self) -> str:
        return repr(self._items)

    def __eq__(self, other: object) -> bool:
        return self._items == (other._items if isinstance(other, Episodes) else other)

    __hash__ = None  # type: ignore[assignment]

    def __len__(self) -> int:
        return len(self._items)

    @overload
    def __getitem__(self, at: int) -> Episode: ...
    @overload
    def __getitem__(self, at: slice) -> list[Episode]: ...
    def __getitem__(self, at: int | slice) -> Episode | list[Episode]:
        return self._items[at]

    def __iter__(self) -> Iterator[Episode]:
        return iter(self._items)

    @cached_property
    def _items(self) -> list[Episode]:
        def beginning(machine: Watched, episode: Episode) -> tuple[float, int]:
            row = episode["first_row"] - machine.first_row
            return (machine.times.seconds[row] if machine.times and row >= 0 else -np.inf), row

        pairs = [(machine, each) for machine in self.machines for each in machine.reported()]
        return [episode for _, episode in sorted(pairs, key=lambda pair: beginning(*pair))]


def _joined(earlier: Episode, later: Episode) -> Episode:
    higher = later if later["peak_distance"] > earlier["peak_distance"] else earlier
    beginning = {name: earlier[name] for name in ("first_row", "start")}
    ending = {name: later[name] for name in ("last_row", "end")}
    return higher | beginning | ending | {"n_flagged": earlier["n_flagged"] + later["n_flagged"]}


def _leading_features(why: Explanations) -> list[list[dict[str, Any]]]:
    order = why.order[:, :MOST_FEATURES]
    numbers = np.stack(
        [np.take_along_axis(each, order, 1) for each in (why.values, why.expected, why.usual, why.contributions)], 2
    )
    return [
        [
            dict(
                zip(
                    _FEATURE_FIELDS,
                    (why.features[at], value, None if expected != expected else expected, *rest),
                    strict=True,
                )
            )
            for at, (value, expected, *rest) in zip(positions, cells, strict=True)
            if value == value
        ]
        for positions, cells in zip(order.tolist(), numbers.tolist(), strict=True)
    ]
