"""Keep what a stream knows of one machine between batches.

A clock may jump ahead and come back, and old rows may be sent between new ones. The times do not say which rows are
the wrong ones, so a machine keeps the end of each such segment, and a batch goes on from the one that it follows.
"""

from base64 import b64decode, b64encode
from collections.abc import Sequence
from types import MappingProxyType
from typing import Any, NamedTuple, Self

import numpy as np

from mahal.arrays import Floats
from mahal.densities.forecast.charts import LONG
from mahal.densities.forecast.resolution import MOST_DECIMALS, Coarseness
from mahal.densities.forecast.tail import SensorStates, SeriesTail
from mahal.densities.forecast.timeline import LONGEST_STEP, PAST, Clock
from mahal.series.episodes import Beginnings, Moment
from mahal.series.tracking import TrackedEpisode

MOST_SEGMENTS = 3
# A segment of up to this many slots may be a clock's slip, so the one before it is kept.
SHORT_SEGMENT = 32


class Segment(NamedTuple):
    """The end of a stretch of rows in time order, the episodes that are open there, and when its runs began."""

    recent: SeriesTail
    episodes: Sequence[TrackedEpisode] = ()
    beginnings: Beginnings = MappingProxyType({})

    def packed(self) -> dict[str, Any]:
        """Return it as JSON values, without the empty slots at its beginning."""
        columns, wall, sensors, coarseness, latest, is_tied = self.recent
        first = PAST - self.recent.n_slots
        return {
            "slots": _encoded(np.vstack([columns[:, first:], wall[first:]])),
            "sensors": _encoded(sensors.stacked()),
            "coarseness": _encoded(np.concatenate(coarseness)),
            "latest": None if np.isnan(latest) else latest,
            "is_tied": is_tied,
            "episodes": list(map(list, self.episodes)),
            "beginnings": {kind: [each and list(each) for each in own] for kind, own in self.beginnings.items()},
        }

    @classmethod
    def unpacked(cls, packed: dict[str, Any], p: int) -> Self:
        """Read a segment of p features from the JSON values that `packed` made."""
        slots = decoded(packed["slots"]).reshape(p + 1, -1)  # The last line has the wall-clock times.
        padded = np.full((p + 1, PAST), np.nan)
        padded[:, PAST - slots.shape[1] :] = slots
        sensors = SensorStates.unstacked(decoded(packed["sensors"]).reshape(-1, p))
        coarseness = decoded(packed["coarseness"])
        latest = np.nan if packed["latest"] is None else float(packed["latest"])
        recent = SeriesTail(
            padded[:p],
            padded[p],
            sensors,
            Coarseness(coarseness[:MOST_DECIMALS], coarseness[MOST_DECIMALS:].reshape(LONG - 1)),
            latest,
            packed["is_tied"],
        )
        beginnings = {kind: [each and Moment(*each) for each in own] for kind, own in packed["beginnings"].items()}
        return cls(recent, [TrackedEpisode(*each) for each in packed["episodes"]], beginnings)

    def translated(self, old: Sequence[str], new: Sequence[str]) -> "Segment":
        """Return it for the `new` features. Those that are not among the `old` have no past."""
        blank = SeriesTail.none(len(new))
        positions = {at: new.index(name) for at, name in enumerate(old) if name in new}
        sources, targets = list(positions), list(positions.values())
        blank.columns[targets] = self.recent.columns[sources]
        sensors = blank.sensors.stacked()
        sensors[:, targets] = self.recent.sensors.stacked()[:, sources]
        episodes = [
            each._replace(sensor=None if each.sensor is None else positions[each.sensor])
            for each in self.episodes
            if all(feature["name"] in new for feature in each.episode["features"])
        ]
        beginnings = {
            kind: list(map(dict(zip(old, own, strict=True)).get, new)) for kind, own in self.beginnings.items()
        }
        recent = self.recent._replace(columns=blank.columns, sensors=SensorStates.unstacked(sensors))
        return Segment(recent, episodes, beginnings)


def _encoded(numbers: Floats) -> str:
    """Return the numbers as text that keeps their every bit, NaN and infinity included."""
    return b64encode(numbers.astype("<f8").tobytes()).decode()


def decoded(text: str) -> Floats:
    """Return the numbers that `_encoded` wrote, in one line."""
    return np.frombuffer(b64decode(text), "<f8")


class Machine(NamedTuple):
    """One machine's segments: the one that the stream last went on from, and the `others`, last used first."""

    current: Segment
    others: Sequence[Segment] = ()

    @classmethod
    def none(cls, p: int) -> Self:
        """Return a machine with p features and no past."""
        return cls(Segment(SeriesTail.none(p)))

    def packed(self) -> list[Any]:
        """Return its segments as JSON values."""
        return [each.packed() for each in (self.current, *self.others)]

    @classmethod
    def unpacked(cls, packed: list[Any], p: int) -> Self:
        """Read a machine with p features from the JSON values that `packed` made."""
        current, *others = (Segment.unpacked(each, p) for each in packed)
        return cls(current, others)

    @staticmethod
    def episodes_in(packed: list[Any]) -> list[TrackedEpisode]:
        """Read only the episodes of a packed machine's current segment."""
        return [TrackedEpisode(*each) for each in packed[0]["episodes"]]

    def translated(self, old: Sequence[str], new: Sequence[str]) -> "Machine":
        """Return it for the `new` features in place of the `old`."""
        return Machine(self.current.translated(old, new), [each.translated(old, new) for each in self.others])

    def continued_by(self, clock: Clock | None, step: float) -> Segment:
        """Return the segment that rows with these times go on from. They may be late for it, or it may be a new one."""
        recent = self.current.recent
        if clock is None or np.isnan(recent.latest):
            return self.current
        first = np.fmin.reduce(clock.seconds, initial=np.nan)
        last = np.fmax.reduce(clock.seconds, initial=np.nan)
        # One more row from the future must not tie the others to a segment that began with such a row.
        n_long_before = np.count_nonzero(clock.seconds < recent.latest - PAST * step)
        is_misdated = recent.n_slots <= SHORT_SEGMENT and n_long_before > len(clock.seconds) / 2
        if first <= recent.latest + LONGEST_STEP * step and last >= recent.latest and not is_misdated:
            return self.current
        followed = [each for each in (self.current, *self.others) if each.recent.latest <= first]
        if followed:
            return max(followed, key=lambda each: each.recent.latest)
        return Segment(SeriesTail.none(len(recent.columns))) if is_misdated else self.current

    def is_ahead_of(self, segment: Segment) -> bool:
        """Tell whether going on from this segment takes the stream back in time."""
        return segment is not self.current and not segment.recent.latest > self.current.recent.latest

    def advanced(self, old: Segment, new: Segment) -> "Machine":
        """Return the machine after a batch that went on from `old`, and ended in `new`."""
        is_short = new.recent.n_slots <= SHORT_SEGMENT
        kept = []
        for each in self.current, *self.others:
            if each is old:  # After a gap that leaves nothing of it, it is a segment of its own.
                is_kept = is_short and each.recent.n_slots > SHORT_SEGMENT
            else:
                is_kept = is_short or each is self.current or each.recent.latest > new.recent.latest
            if is_kept and not np.isnan(each.recent.latest):
                kept.append(each)
        return Machine(new, kept[: MOST_SEGMENTS - 1])

    def with_late_rows(self, recent: SeriesTail) -> "Machine":
        """Return the machine after a batch of late rows alone, which the next batch may go on from."""
        by_time = sorted(self.others, key=lambda each: -each.recent.latest)
        return Machine(self.current, [Segment(recent), *by_time][: MOST_SEGMENTS - 1])
