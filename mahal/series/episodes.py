"""Find a batch's episodes, each with its beginning, its end, its peak, and the sensors behind it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import isnan
from typing import Any, NamedTuple, overload

import numpy as np

from mahal.arrays import Floats, Indices, Mask
from mahal.covariance.relations import Relations
from mahal.cutoffs.distribution import NullDistribution
from mahal.densities.forecast import causes
from mahal.densities.forecast.moving import stretches
from mahal.densities.forecast.spells import EARLIER, Spell, Spells
from mahal.densities.forecast.trace import Trace
from mahal.explain.explanations import Explanations
from mahal.explain.suspects import or_none
from mahal.populations.groups import Label
from mahal.series.tracking import MOST_QUIET, Episode, TrackedEpisode, reported, stopped_together
from mahal.tables import Times
from mahal.text import number

MOST_LISTED_FEATURES = 5
# A flag is sure if its p-value is under this share of alpha, as that of one chance flag in twenty is.
SURE_SHARE = 0.05


class Moment(NamedTuple):
    """Holds a row's number and time, and its `age`: the count of the slots after it."""

    row: int
    time: str | float | None
    age: int


# For "frozen" and for "silent", when the run began that each sensor is in, if that is known.
Beginnings = Mapping[str, Sequence[Moment | None]]


class _Piece(NamedTuple):
    """Holds flags that belong together, the age of the first, and whether that one is sure."""

    tracked: TrackedEpisode
    first_age: int
    begins_surely: bool = False


@dataclass(frozen=True, eq=False)
class MachineResult:
    """The scores of one machine's rows in a batch, from which its episodes are found.

    `rows` are their positions in the table, whose (n, p) `values` and `times` are given whole, and `p_values` has one
    for each of them. The batch's rows are numbered from `first_row`. `before` are the episodes that were still open,
    and `beginnings` those of the runs that the sensors were in.
    """

    trace: Trace
    rows: Indices
    p_values: Floats
    alpha: float
    null: NullDistribution
    features: tuple[str, ...]
    values: Floats
    times: Times | None
    group: Label | None
    first_row: int
    before: Sequence[TrackedEpisode]
    beginnings: Beginnings

    @cached_property
    def episodes(self) -> list[TrackedEpisode]:
        """Return the episodes that were open before and the new ones, joined where one continues another."""
        episodes = [each.after(self.trace.timeline.length) for each in self.before]
        # Of a sensor's episodes, only the latest can go on.
        latest = {
            (each.kind, each.sensor): at for at, each in sorted(enumerate(episodes), key=lambda pair: -pair[1].quiet)
        }
        stops = (self._piece_of(kind, spell) for kind, spells in self._spells.items() for spell in spells.found)
        for piece in [*self._deviations(), *stops]:
            key = piece.tracked.kind, piece.tracked.sensor
            if key in latest:
                earlier = episodes[latest[key]]
                n_between = earlier.quiet - piece.first_age - 1
                if earlier.is_chance and piece.begins_surely and n_between:
                    episodes[latest[key]] = earlier.closed()
                elif n_between <= MOST_QUIET or piece.tracked.age >= earlier.quiet:
                    episodes[latest[key]] = earlier.joined(piece.tracked)
                    continue
            latest[key] = len(episodes)
            episodes.append(piece.tracked)
        return episodes

    def unfinished(self) -> list[TrackedEpisode]:
        """Return the episodes that may go on, and those of sensors that stopped together with such a one."""
        kept = [each for each in self.episodes if each.sensor is None and each.is_open]
        for together in stopped_together(self.episodes):
            if any(each.is_open or self._is_in_run(each) for each in together):
                kept += together
        return kept

    def _is_in_run(self, stop: TrackedEpisode) -> bool:
        """Tell whether the run of a stopped sensor has yet to end, as a frozen one's does not during a gap."""
        assert stop.sensor is not None
        beginning = self.last_beginnings[stop.kind][stop.sensor]
        return beginning is not None and beginning.age >= stop.quiet

    @cached_property
    def last_beginnings(self) -> Beginnings:
        """Return the beginnings of the runs that the sensors are in after this batch."""
        found = {}
        for kind, spells in self._spells.items():
            firsts = spells.last_firsts.tolist()
            moments = {slot: self._moment(slot) for slot in {*firsts} - {EARLIER}}
            found[kind] = [moments.get(slot) or self._earlier_beginning(kind, at) for at, slot in enumerate(firsts)]
        return found

    @property
    def _spells(self) -> dict[str, Spells]:
        return {"frozen": self.trace.frozen, "silent": self.trace.silent}

    def _deviations(self) -> Iterator[_Piece]:
        """Yield the stretches of flagged slots. One is cut before its first sure flag, if chance may have led it."""
        trace = self.trace
        slots, is_sure = self._deviating_slots()
        if not len(slots):
            return
        firsts, _ = stretches(slots, MOST_QUIET + 1)
        sure = np.flatnonzero(is_sure)
        next_sure = sure.searchsorted(firsts)
        firsts = np.union1d(firsts, sure[next_sure[next_sure < len(sure)]])
        stops = np.append(firsts[1:], len(slots))
        # Sorted by stretch and then by falling distance, each stretch begins with its peak.
        peaks = slots[np.lexsort((-trace.distances[slots], np.repeat(firsts, stops - firsts)))[firsts]]
        peak_rows = self._row_of_slot[peaks]
        values = np.where(causes.frozen_cells(trace, peaks), np.nan, self.values[peak_rows])
        cells = causes.explain(trace, peaks)
        values[np.isnan(cells.contribution)] = np.nan
        why = Explanations.of(peak_rows, self.features, values, trace.distances[peaks] ** 2, cells)
        is_blamed = causes.culprits(trace, slots, self._threshold(SURE_SHARE * self.alpha))
        pieces = zip(firsts.tolist(), stops.tolist(), peaks.tolist(), why.reasons, _leading_features(why), strict=True)
        for first, stop, peak, reason, features in pieces:
            beginning, end = self._moment(slots.item(first)), self._moment(slots.item(stop - 1))
            episode = self._episode("deviation", beginning, end, peak) | {
                "n_flagged": stop - first,
                "peak_distance": trace.distances.item(peak),
                "reason": reason,
                "features": features,
            }
            blamed = self._blamed(slots[first:stop], is_blamed[first:stop])
            tracked = TrackedEpisode(episode, None, beginning.age, end.age, bool(is_sure[first:stop].any()), blamed)
            yield _Piece(tracked, beginning.age, is_sure.item(first))

    def _deviating_slots(self) -> tuple[Indices, Mask]:
        """Return the slots that are flagged for other reasons than a frozen sensor, and mark the sure ones."""
        timeline = self.trace.timeline
        slots = timeline.slots[self.p_values[timeline.rows] < self.alpha]
        if not len(slots):
            return slots, np.zeros(0, bool)
        # A frozen sensor flags its row whatever the others do, so there the p-value says nothing of them.
        has_frozen = causes.frozen_cells(self.trace, slots).any(axis=1)
        slots = slots[~has_frozen | (self.trace.distances[slots] > self._threshold(self.alpha))]
        return slots, self.trace.distances[slots] >= self._threshold(SURE_SHARE * self.alpha)

    def _threshold(self, alpha: float) -> float:
        return float(self.null.threshold_squared(alpha) ** 0.5)

    def _blamed(self, slots: Indices, is_blamed: Mask) -> list[dict[str, Any]]:
        """Describe each sensor that the (k, p) mask blames in any of k slots, the earliest first."""
        counts, firsts = is_blamed.sum(axis=0), is_blamed.argmax(axis=0)
        blamed = []
        for at in sorted(np.flatnonzero(counts).tolist(), key=firsts.item):
            row, start, _ = self._moment(slots.item(firsts[at]))
            blamed.append({"name": self.features[at], "first_row": row, "start": start, "n_rows": counts.item(at)})
        return blamed

    def _piece_of(self, kind: str, spell: Spell) -> _Piece:
        """Describe a frozen or silent spell, from its very first row. Silence flags no row."""
        first_flag = spell.slots.item(0)
        if spell.first == EARLIER:
            beginning = self._earlier_beginning(kind, spell.sensor) or self._moment(first_flag)
        else:
            beginning = self._moment(spell.first)
        end = self._moment(spell.slots.item(-1))
        name = self.features[spell.sensor]
        usual = self.trace.usual(spell.slots[:1]).item(spell.sensor)
        feature = {"name": name, "value": None, "expected": None, "usual": or_none(usual), "contribution": 0.0}
        if kind == "frozen":
            value = self.values.item(self._row_of_slot[first_flag], spell.sensor)
            distance, n_flagged, reason = Relations.NEAREST_BREAK, len(spell.slots), f"is stuck at {number(value)}"
            feature |= {"value": value, "contribution": distance**2}
        else:
            distance, n_flagged, reason = 0.0, 0, "is silent"
        episode = self._episode(kind, beginning, end, first_flag) | {
            "n_flagged": n_flagged,
            "peak_distance": distance,
            "reason": f"{name} {reason}",
            "features": [feature],
        }
        first_age = self.trace.timeline.length - 1 - first_flag
        return _Piece(TrackedEpisode(episode, spell.sensor, beginning.age, end.age), first_age)

    def _episode(self, kind: str, beginning: Moment, end: Moment, peak: int) -> Episode:
        """Return the fields that tell an episode's kind and place, from two moments and the slot of its peak."""
        group: Episode = {} if self.group is None else {"group": self.group}
        place = {"first_row": beginning.row, "last_row": end.row, "start": beginning.time, "end": end.time}
        return group | {"kind": kind} | place | {"peak_row": self._row_of_slot.item(peak) + self.first_row}

    def _moment(self, slot: int) -> Moment:
        """Return the moment of the row in a slot."""
        row = self._row_of_slot.item(slot)
        time = self.times.texts(np.array([row]))[0] if self.times else None
        return Moment(row + self.first_row, time, self.trace.timeline.length - 1 - slot)

    def _earlier_beginning(self, kind: str, sensor: int) -> Moment | None:
        """Return the moment at which a sensor's run began in an earlier batch, if it is known."""
        moment = self.beginnings[kind][sensor] if self.beginnings else None
        return moment and moment._replace(age=moment.age + self.trace.timeline.length)

    @cached_property
    def _row_of_slot(self) -> Indices:
        """Return the position in the table of the row that takes each slot."""
        timeline = self.trace.timeline
        rows = np.zeros(timeline.length, np.intp)
        rows[timeline.slots] = self.rows[timeline.rows]
        return rows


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

        pairs = [(machine, each) for machine in self.machines for each in reported(machine.episodes)]
        return [episode for _, episode in sorted(pairs, key=lambda pair: beginning(*pair))]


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
                "expected": or_none(expected),
                "usual": or_none(usual),
                "contribution": contribution,
            }
            for at, (value, expected, usual, contribution) in zip(positions, cells, strict=True)
            if not isnan(value)
        ]
        for positions, cells in zip(order.tolist(), numbers.tolist(), strict=True)
    ]
