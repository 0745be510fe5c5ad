"""Join flagged rows into episodes, each with its beginning, its end, its peak, and the sensors behind it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import isnan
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
MOST_LISTED_FEATURES = 5


class TrackedEpisode(NamedTuple):
    """An episode with what it takes to continue it in the next batch.

    `sensor` is the position of its frozen sensor, or None for a deviation. `age` counts the slots since its first
    flag, and `quiet` those since its last.
    """

    episode: Episode
    sensor: int | None
    age: int
    quiet: int

    def after(self, n_slots: int) -> "TrackedEpisode":
        """Return it as it stands after so many more slots with no flag."""
        return self._replace(age=self.age + n_slots, quiet=self.quiet + n_slots)


@dataclass(frozen=True, eq=False)
class MachineResult:
    """The scores of one machine's rows in a batch, from which its episodes are found.

    `rows` are their positions in the table, whose (n, p) `values` and `times` are given whole, and `p_values` has one
    for each of them. `before` are the episodes that were still open. The batch's rows are numbered from `first_row`.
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
    before: Sequence[TrackedEpisode] = ()

    @cached_property
    def episodes(self) -> list[TrackedEpisode]:
        """Return the episodes that were open before and the new ones, joined where one continues another."""
        n_slots = self.trace.timeline.length
        earlier = list(self.before)
        found: list[TrackedEpisode] = []
        for sensor, slots in [(None, self._deviating_slots()), *self.trace.frozen.items()]:
            if not len(slots):
                continue
            first, *later = self._episodes_of(slots, sensor)
            # A sensor may also have a closed episode here, which it shares with one that is still frozen.
            continued = [each for each in earlier if each.sensor == sensor and each.quiet + slots[0] <= MOST_QUIET]
            if continued:
                earlier.remove(continued[0])
                begun = continued[0].after(n_slots)
                first = first._replace(episode=_joined(begun.episode, first.episode), age=begun.age)
            found += [first, *later]
        episodes = [each.after(n_slots) for each in earlier] + found
        return [each._replace(episode=each.episode | {"open": each.quiet <= MOST_QUIET}) for each in episodes]

    def _deviating_slots(self) -> Indices:
        """Return the slots that are flagged for their forecast errors."""
        timeline = self.trace.timeline
        slots = timeline.slots[self.p_values[timeline.rows] < self.alpha]
        if not self.trace.frozen:
            return slots
        # A frozen sensor flags its row whatever the others do, so there the p-value says nothing of them.
        has_frozen = np.isin(slots, np.concatenate(list(self.trace.frozen.values())))
        return slots[~has_frozen | (self.trace.distances[slots] > self.threshold)]

    def _episodes_of(self, slots: Indices, sensor: int | None) -> list[TrackedEpisode]:
        """Group flagged slots into episodes of the frozen `sensor`, or of deviations if that is None."""
        trace = self.trace
        firsts, lasts = stretches(slots, MOST_QUIET + 1)
        counts = lasts - firsts + 1
        distances = trace.distances[slots] if sensor is None else np.full(len(slots), Relations.NEAREST_BREAK)
        # Sorted by episode and then by falling distance, each episode begins with its peak.
        peaks = np.lexsort((-distances, np.repeat(firsts, counts)))[firsts]
        first_rows, last_rows, peak_rows = (self._table_rows(slots[each]) for each in (firsts, lasts, peaks))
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
            "n_flagged": counts.tolist(),
            "peak_row": (peak_rows + self.first_row).tolist(),
            "peak_distance": distances[peaks].tolist(),
            "reason": why.reasons,
            "features": _leading_features(why),
        }
        shared: Episode = {} if self.group is None else {"group": self.group}
        shared["kind"] = "deviation" if sensor is None else "frozen"
        last_slot = trace.timeline.length - 1
        ages = (last_slot - slots[firsts]).tolist()
        quiets = (last_slot - slots[lasts]).tolist()
        return [
            TrackedEpisode(shared | dict(zip(fields, field_values, strict=True)), sensor, age, quiet)
            for age, quiet, *field_values in zip(ages, quiets, *fields.values(), strict=True)
        ]

    def _table_rows(self, slots: Indices) -> Indices:
        """Return the positions in the table of the rows that take these slots."""
        timeline = self.trace.timeline
        return self.rows[timeline.rows[timeline.slots.searchsorted(slots)]]

    def unfinished(self) -> list[TrackedEpisode]:
        """Return the open episodes, and those of sensors that froze together with one that is still frozen."""
        kept = [each for each in self.episodes if each.sensor is None and each.episode["open"]]
        for together in self._frozen_together():
            if any(each.episode["open"] for each in together):
                kept += together
        return kept

    def _frozen_together(self) -> list[list[TrackedEpisode]]:
        """Group the episodes of frozen sensors by when they began, the earliest first."""
        frozen = [each for each in self.episodes if each.sensor is not None]
        if not frozen:
            return []
        frozen.sort(key=lambda each: (-each.age, each.sensor))
        firsts, lasts = stretches(-np.array([each.age for each in frozen], np.intp), MOST_QUIET)
        return [frozen[first : last + 1] for first, last in zip(firsts, lasts, strict=True)]

    def reported(self) -> Iterator[Episode]:
        """Yield the episodes for users. Sensors that froze together, as they do when a logger hangs, share one."""
        yield from (each.episode for each in self.episodes if each.sensor is None)
        for together in self._frozen_together():
            earliest = together[0].episode
            latest = min(together, key=lambda each: each.quiet).episode
            features = [each.episode["features"][0] for each in together]
            reason = f"{listed(each['name'] for each in features)} are stuck" if together[1:] else earliest["reason"]
            yield _joined(earliest, latest) | {
                "n_flagged": max(each.episode["n_flagged"] for each in together),
                "reason": reason,
                "features": features,
                "open": latest["open"],
            }


@dataclass(frozen=True, eq=False)
class Episodes(Sequence[Episode]):
    """The episodes of all machines, in the order in which they began. They are found when they are first read."""

    machines: Sequence[MachineResult]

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
        def beginning(machine: MachineResult, episode: Episode) -> tuple[float, int]:
            row = episode["first_row"] - machine.first_row
            time = machine.times.seconds[row] if machine.times and row >= 0 else -np.inf
            return time, row

        pairs = [(machine, each) for machine in self.machines for each in machine.reported()]
        return [episode for _, episode in sorted(pairs, key=lambda pair: beginning(*pair))]


def _joined(earlier: Episode, later: Episode) -> Episode:
    """Return one episode that spans both, with the peak and the reason of the higher."""
    higher = later if later["peak_distance"] > earlier["peak_distance"] else earlier
    beginning = {name: earlier[name] for name in ("first_row", "start")}
    ending = {name: later[name] for name in ("last_row", "end")}
    return higher | beginning | ending | {"n_flagged": earlier["n_flagged"] + later["n_flagged"]}


def _leading_features(why: Explanations) -> list[list[dict[str, Any]]]:
    """List for each explained row the features that contribute most, without those that have no value."""
    order = why.order[:, :MOST_LISTED_FEATURES]
    arrays = why.values, why.expected, why.usual, why.contributions
    numbers = np.stack([np.take_along_axis(each, order, axis=1) for each in arrays], axis=2)
    return [
        [
            {
                "name": why.features[at],
                "value": value,
                "expected": None if isnan(expected) else expected,
                "usual": usual,
                "contribution": contribution,
            }
            for at, (value, expected, usual, contribution) in zip(positions, cells, strict=True)
            if not isnan(value)
        ]
        for positions, cells in zip(order.tolist(), numbers.tolist(), strict=True)
    ]
