"""Keep what it takes to continue an episode in the next batch, and put episodes together for users."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from mahal.densities.forecast.charts import LONG, SHORT, SPREAD
from mahal.densities.forecast.moving import stretches
from mahal.errors import listed

Episode = dict[str, Any]

# Flags with up to this many rows between them are one episode, as they may stem from the same errors.
MOST_QUIET = LONG
# One unlucky error keeps the charts of sums high for about this many rows.
MOST_CHANCE_ROWS = SPREAD
# Besides the main one of its peak, a sensor takes part in an episode if it is to blame in this many rows.
FEWEST_BLAMED_ROWS = SHORT

_age = attrgetter("age")


class TrackedEpisode(NamedTuple):
    """An episode with what it takes to continue it in the next batch.

    `sensor` is the position of its frozen or silent sensor, or None for a deviation. `age` counts the slots since it
    began, and `quiet` those since its last. It `is_sure` if it has a flag that chance seldom gives. `blamed` has the
    `name`, `first_row`, `start` and `n_rows` of each sensor that was to blame, the earliest first.
    """

    episode: Episode
    sensor: int | None
    age: int
    quiet: int
    is_sure: bool = True
    blamed: Sequence[dict[str, Any]] = ()

    @property
    def kind(self) -> str:
        return str(self.episode["kind"])

    @property
    def is_open(self) -> bool:
        return self.quiet <= MOST_QUIET

    @property
    def is_chance(self) -> bool:
        return not self.is_sure and self.episode["n_flagged"] <= MOST_CHANCE_ROWS

    def after(self, n_slots: int) -> "TrackedEpisode":
        """Return it as it stands after so many more slots with no flag."""
        return self._replace(age=self.age + n_slots, quiet=self.quiet + n_slots)

    def closed(self) -> "TrackedEpisode":
        """Return it so that no later flag joins it."""
        return self._replace(quiet=max(self.quiet, MOST_QUIET + 1))

    def joined(self, later: "TrackedEpisode") -> "TrackedEpisode":
        """Return one episode that spans both."""
        blamed = {each["name"]: each for each in self.blamed}
        for each in later.blamed:
            earlier = blamed.get(each["name"])
            blamed[each["name"]] = earlier | {"n_rows": earlier["n_rows"] + each["n_rows"]} if earlier else each
        episode = _spanning(self.episode, later.episode)
        return TrackedEpisode(
            episode, self.sensor, self.age, later.quiet, self.is_sure or later.is_sure, [*blamed.values()]
        )

    def sensors(self) -> list[dict[str, Any]]:
        """Return the `name`, `first_row` and `start` of each sensor that took part, the earliest first."""
        main = self.episode["features"][0]["name"] if self.episode["features"] else None
        named = [each for each in self.blamed if each["n_rows"] >= FEWEST_BLAMED_ROWS or each["name"] == main]
        if main is not None and all(each["name"] != main for each in named):
            named.insert(0, {"name": main})
        if named:  # An episode's first flags may be too faint to blame anyone.
            named[0] = self.episode | {"name": named[0]["name"]}
        return [{key: each[key] for key in ("name", "first_row", "start")} for each in named]


def reported(episodes: Sequence[TrackedEpisode]) -> Iterator[Episode]:
    """Yield one machine's episodes for users. Sensors that stopped together, as when a logger hangs, share one."""
    freezes = defaultdict[str, list[TrackedEpisode]](list)
    for each in sorted(episodes, key=_age):
        if each.kind == "frozen":
            freezes[each.episode["features"][0]["name"]].append(each)
    for each in episodes:
        if each.sensor is None and not _is_part_of_freeze(each, freezes):
            yield _deviation(each)
    yield from map(_stop, stopped_together(episodes))


def _is_part_of_freeze(deviation: TrackedEpisode, freezes: Mapping[str, Sequence[TrackedEpisode]]) -> bool:
    """Tell whether a deviation is only that of sensors that had stuck. `freezes` has each one's, the latest first."""

    def was_stuck(name: str) -> bool:
        own = freezes.get(name, ())
        at = bisect_left(own, deviation.age, key=_age)
        return at < len(own) and own[at].quiet <= deviation.quiet

    names = [each["name"] for each in deviation.sensors()] if freezes else []
    return bool(names) and all(map(was_stuck, names))


def _deviation(tracked: TrackedEpisode) -> Episode:
    """Return a deviation whose reason, which is that of its peak, also names the sensors if several took part."""
    sensors = tracked.sensors()
    reason = tracked.episode["reason"]
    if len(sensors) > 1:
        reason += f"; {listed(each['name'] for each in sensors)} took part"
    return tracked.episode | {
        "reason": reason,
        "sensors": sensors,
        "chance": tracked.is_chance,
        "open": tracked.is_open,
    }


def _stop(together: Sequence[TrackedEpisode]) -> Episode:
    """Return the one episode of sensors that froze, or fell silent, at about the same time."""
    earliest = together[0]
    latest = min(together, key=lambda each: each.quiet)
    features = [each.episode["features"][0] for each in together]
    state = "stuck" if earliest.kind == "frozen" else "silent"
    reason = f"{listed(each['name'] for each in features)} are {state}" if together[1:] else earliest.episode["reason"]
    return _spanning(earliest.episode, latest.episode) | {
        "n_flagged": max(each.episode["n_flagged"] for each in together),
        "reason": reason,
        "features": features,
        "sensors": [each.sensors()[0] for each in together],
        "chance": False,
        "open": latest.is_open,
    }


def stopped_together(episodes: Sequence[TrackedEpisode]) -> Iterator[list[TrackedEpisode]]:
    """Group the episodes of frozen sensors, and those of silent ones, by when they began, the earliest first."""
    for kind in "frozen", "silent":
        alike = sorted((each for each in episodes if each.kind == kind), key=lambda each: (-each.age, each.sensor))
        if alike:
            firsts, lasts = stretches(-np.array([each.age for each in alike], np.intp), MOST_QUIET)
            yield from (alike[first : last + 1] for first, last in zip(firsts, lasts, strict=True))


def _spanning(earlier: Episode, later: Episode) -> Episode:
    """Return one episode that spans both, with the peak and the reason of the higher."""
    higher = later if later["peak_distance"] > earlier["peak_distance"] else earlier
    beginning = {name: earlier[name] for name in ("first_row", "start")}
    ending = {name: later[name] for name in ("last_row", "end")}
    return higher | beginning | ending | {"n_flagged": earlier["n_flagged"] + later["n_flagged"]}


def worst_open(machines: Iterable[Sequence[TrackedEpisode]]) -> Episode | None:
    """Return the worst open episode of any machine: one that chance does not explain, with the highest peak."""
    still_open = (each for own in machines for each in reported(own) if each["open"])
    return max(still_open, key=lambda each: (not each["chance"], each["peak_distance"]), default=None)
