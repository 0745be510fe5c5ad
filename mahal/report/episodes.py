"""Put episodes into words, for the terminal, the report and the workbook."""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from mahal.errors import counted
from mahal.scores import Scores
from mahal.tables import cells
from mahal.text import legible, number

_UNITS = ("d", 86_400), ("h", 3600), ("min", 60), ("s", 1)
_STATES = {"frozen": "stuck", "silent": "silent"}
_KINDS = {
    "deviation": "The readings left their usual course",
    "frozen": "A sensor stopped varying",
    "silent": "A sensor stopped sending",
}
MOST_STARTS = 5


@dataclass(frozen=True)
class EpisodeView:
    """One of `scores.episodes`, whose keys are its `fields`."""

    scores: Scores
    fields: Mapping[str, Any]

    def row(self, name: str) -> int:
        """Return the position in the table of its "first", "last" or "peak" row. In an earlier batch it is negative."""
        return int(self.fields[f"{name}_row"]) - (self.scores.stream_row or 0)

    @property
    def has_stopped(self) -> bool:
        """Tell whether its sensors are frozen or silent."""
        return bool(self.fields["kind"] != "deviation")

    @property
    def severity(self) -> tuple[bool, float, int]:
        """Return the key that ranks episodes: any that chance does not explain, by its peak and then its length."""
        return not self.fields["chance"], self.fields["peak_distance"], self._n_rows

    @property
    def _n_rows(self) -> int:
        return abs(self.row("last") - self.row("first")) + 1

    @property
    def duration(self) -> float | None:
        """Return the time from its first flag to its last, in seconds or in the units of plain numbers."""
        times = self.scores.times
        start, end = self.fields["start"], self.fields["end"]
        if times is None or start is None or end is None:
            return None
        if self.row("first") >= 0:
            return float(times.seconds[self.row("last")] - times.seconds[self.row("first")])
        try:
            if isinstance(start, str):
                return (datetime.fromisoformat(end) - datetime.fromisoformat(start)).total_seconds()
            return float(end - start)
        except (ValueError, TypeError):  # A time of day does not say how many days ago it was.
            return None

    @property
    def lasted(self) -> str:
        """Say how long it lasted, in time or else in rows."""
        duration = self.duration
        if not duration:
            return counted(self.fields["n_flagged"] or self._n_rows, "row")
        return in_units(duration) if isinstance(self.fields["start"], str) else number(duration)

    def moment(self, time: str, row: str) -> str:
        """Say when it began or ended, by the field `time`, or else by the id or number of that `row`."""
        when = self.fields[time]
        if when is not None:
            return str(when).replace("T", " ")
        return "an earlier batch" if self.row(row) < 0 else legible(name_of(self.scores, self.row(row)))

    @property
    def _remark(self) -> str:
        """Say that it may be chance, or when each sensor began that came later than the first."""
        if self.fields["chance"]:
            return " (may be chance)"
        later = [each for each in self.fields["sensors"][1:] if each["first_row"] != self.fields["first_row"]]
        starts = [
            f"{legible(each['name'], 200)} from {EpisodeView(self.scores, each).moment('start', 'first')}"
            for each in later[:MOST_STARTS]
        ]
        return f" ({', '.join(starts)})" if starts else ""

    def in_words(self) -> dict[str, str]:
        """Return its line in the table of episodes, by heading."""
        group = {"group": legible(self.fields["group"], 200)} if "group" in self.fields else {}
        return group | {
            "began": self.moment("start", "first"),
            "ended": self.moment("end", "last") + (" (may go on)" if self.fields["open"] else ""),
            "lasted": self.lasted,
            "peak": _STATES.get(self.fields["kind"]) or number(self.fields["peak_distance"]),
            "reason": legible(self.fields["reason"], 1000) + self._remark,
        }


def episodes_of(scores: Scores) -> Iterator[EpisodeView]:
    return (EpisodeView(scores, fields) for fields in scores.episodes or ())


def worst(scores: Scores, count: int) -> list[EpisodeView]:
    """Return the `count` most severe episodes, the worst first."""
    return heapq.nlargest(count, episodes_of(scores), key=lambda each: each.severity)


def headline(scores: Scores) -> str:
    """Say how many episodes there are in how many rows."""
    count = len(scores.episodes or ())
    return f"{counted(count, 'episode') if count else 'No episodes'} in {counted(scores.n_rows, 'row')}"


def account(scores: Scores) -> Iterator[str]:
    """Yield sentences on the worst episode of each kind, on how many may go on, and on what chance does."""
    everything = list(episodes_of(scores))
    for kind, what in _KINDS.items():
        alike = [each for each in everything if each.fields["kind"] == kind and not each.fields["chance"]]
        if alike:
            yield _describe_kind(what, alike)
    n_open = sum(each.fields["open"] for each in everything)
    if n_open:
        yield f"{counted(n_open, 'episode')} may go on past the last row."
    yield chance(scores)


def chance(scores: Scores) -> str:
    """Compare the count of flagged rows with the count that alpha allows for."""
    expected = number(round(int(scores.is_scored.sum()) * scores.alpha, 1))
    flagged = counted(scores.n_outliers, "row")
    sentence = f"{flagged} flagged at alpha {scores.alpha:g}, where the cutoff allows for about {expected}."
    n_by_chance = sum(each["chance"] for each in scores.episodes or ())
    return f"{sentence} Chance may explain {counted(n_by_chance, 'brief episode')}." if n_by_chance else sentence


def name_of(scores: Scores, row: int) -> str:
    """Return a row's id, or else its number as the user counts it, such as "line 12"."""
    row_id = None if scores.id is None else next(cells(scores.id[row : row + 1]))
    return f"{scores.row_word} {scores.row_number(row)}" if row_id is None else str(row_id)


def _describe_kind(what: str, episodes: Sequence[EpisodeView]) -> str:
    """Say how often `what` happened, and describe the worst of these episodes."""
    words = max(episodes, key=lambda each: each.severity).in_words()
    opening = f"{what} once. That" if len(episodes) == 1 else f"{what} {len(episodes):,} times. The worst"
    place = f" in group {words['group']}" if "group" in words else ""
    return f"{opening} was{place} from {words['began']}, and lasted {words['lasted']}: {words['reason']}."


def in_units(seconds: float) -> str:
    """Write a duration in the largest unit that fits and the next, such as "2 h 5 min"."""
    if seconds < 60:
        return f"{number(seconds)} s"
    at = next(at for at, (_, size) in enumerate(_UNITS) if round(seconds) >= size)
    (large, large_size), (small, small_size) = _UNITS[at : at + 2]
    whole, rest = divmod(round(seconds), large_size)
    return f"{whole:,} {large}" + (f" {rest // small_size} {small}" if rest >= small_size else "")
