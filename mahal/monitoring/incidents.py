"""Compare a series' flags with its incidents, which are the stretches of rows that are labelled as outliers."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from mahal.arrays import Floats, Indices, Mask
from mahal.densities.forecast.charts import LONG
from mahal.densities.forecast.moving import stretches, widened
from mahal.densities.forecast.profile import DAY
from mahal.densities.forecast.timeline import in_order, usual_step
from mahal.populations.groups import Label
from mahal.scores import Scores
from mahal.tables import Times


@dataclass(frozen=True, eq=False)
class MachineIncidents:
    """Holds one machine's n `rows` in time order with their `p_values`, and the places among them of its k incidents.

    Each incident runs from one of the `firsts` to one of the `lasts`. A flag `is_excused`, (n,), in an incident, in the
    rows after it that the charts still look back from, and in a row that has no label.
    """

    group: Label | None
    rows: Indices
    p_values: Floats
    firsts: Indices
    lasts: Indices
    is_excused: Mask

    @classmethod
    def of(cls, group: Label | None, rows: Indices, scores: Scores, truth: Floats) -> Self:
        """Find the incidents among some `rows` of a table that has these scores and (n,) labels."""
        times = scores.times
        rows = rows[in_order(times.seconds[rows])] if times else rows
        labels = truth[rows]
        places = np.flatnonzero(labels == 1)
        slots = times.seconds[rows[places]] / (usual_step(times.seconds[rows]) or 1) if times else places
        # An incident ends at a normal row, or as an episode does, where nothing is known for long.
        follows_normal = np.diff(np.cumsum(labels == 0)[places], prepend=-1) > 0
        follows_gap = np.diff(slots, prepend=slots[:1]) > LONG + 1
        numbers = (follows_normal | follows_gap).astype(np.intp).cumsum()
        firsts, lasts = (places[each] for each in stretches(numbers, 0))
        is_excused = widened(labels == 1, before=0, after=LONG) | np.isnan(labels)
        return cls(group, rows, _with_silences(scores, group, rows), firsts, lasts, is_excused)

    def first_flags(self, alpha: float) -> Indices:
        """Return the (k,) places of each incident's first flag, or −1 if it has none."""
        flags = np.append(np.flatnonzero(self.p_values < alpha), len(self.rows))
        places = flags[flags.searchsorted(self.firsts)]
        return np.where(places <= self.lasts, places, -1)

    def n_false_episodes(self, alpha: float) -> int:
        """Count the stretches of flags, joined as episodes are, of which no row is excused."""
        flags = np.flatnonzero(self.p_values < alpha)
        firsts, _ = stretches(flags, LONG + 1)
        return int(np.count_nonzero(~np.logical_or.reduceat(self.is_excused[flags], firsts)))

    def described(self, alpha: float, times: Times | None) -> Iterator[dict[str, Any]]:
        """Yield each incident with whether it was found, and after how many rows and how much time."""
        for first, last, flag in zip(self.firsts, self.lasts, self.first_flags(alpha).tolist(), strict=True):
            ends = self.rows[[first, last]]
            start, end = times.texts(ends) if times else (None, None)
            is_found = flag >= 0
            delay = times.seconds[self.rows[flag]] - times.seconds[ends[0]] if times and is_found else None
            yield ({} if self.group is None else {"group": self.group}) | {
                "first_row": ends.item(0),
                "last_row": ends.item(1),
                "start": start,
                "end": end,
                "found": is_found,
                "delay_rows": int(flag - first) if is_found else None,
                "delay": None if delay is None else float(delay),
            }


def _with_silences(scores: Scores, group: Label | None, rows: Indices) -> Floats:
    """Return the p-values of one machine's (n,) rows, with 0 where a sensor is reported silent at any alpha."""
    p_values = np.fmin(scores.p_value[rows], 1)
    for episode in scores.episodes or ():
        if episode["kind"] == "silent" and episode.get("group") == group:
            places = np.flatnonzero((rows == episode["peak_row"]) | (rows == episode["last_row"]))
            p_values[places[0] : places[-1] + 1] = 0
    return p_values


def days_covered(times: Times | None) -> float | None:
    """Return the days from the first row to a step past the last, or None if the times have no unit."""
    if not times or times.spelling.kind == "number":
        return None
    return float(np.nanmax(times.seconds) - np.nanmin(times.seconds) + usual_step(times.seconds)) / DAY or None
