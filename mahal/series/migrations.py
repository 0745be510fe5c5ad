"""Bring the stored state of a stream from an earlier format to the next."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mahal.densities.forecast.frozen import Runs
from mahal.densities.forecast.tail import SeriesTail
from mahal.densities.forecast.timeline import PAST
from mahal.series.machine import Segment, decoded
from mahal.series.tracking import TrackedEpisode

State = dict[str, Any]


def from_format_1(state: State) -> State:
    """Convert a state of one branch, whose machines have one segment each."""
    _, features, group_by, time = state.pop("shape")
    branch = _with_machines(state, lambda segment: [[*segment, False]])
    return {"format": 2, "branches": [branch | {"features": features, "group_by": group_by, "time": time}]}


def from_format_2(state: State) -> State:
    """Convert a state whose segments know no more of their sensors than the latest runs."""

    def converted(branch: State) -> State:
        p = len(branch["features"])
        return _with_machines(branch, lambda segments: [_segment(p, *each).packed() for each in segments])

    return {"format": 3, "branches": list(map(converted, state["branches"]))}


def _with_machines(branch: State, convert: Callable[[list[Any]], list[Any]]) -> State:
    return branch | {
        part: {key: each and convert(each) for key, each in branch[part].items()} for part in ("machines", "undo")
    }


def _segment(p: int, text: str, episodes: list[Any], is_tied: bool) -> Segment:
    """Read a segment of format 2, whose `text` has the slots with their times, the runs and the latest time."""
    numbers = decoded(text)
    runs_start = -2 * p - 1
    slots = numbers[:runs_start].reshape(p + 1, -1)
    runs = Runs(*numbers[runs_start:-1].reshape(2, p))
    tail = SeriesTail.none(p)
    first = PAST - slots.shape[1]
    tail.columns[:, first:], tail.wall[first:] = slots[:p], slots[p]
    # A frozen sensor's value was erased, but its run still has it.
    tracked = [TrackedEpisode(*each) for each in episodes]
    is_frozen = [any(each.sensor == at and not each.quiet for each in tracked) for at in range(p)]
    sensors = tail.sensors._replace(runs=runs, last_row=np.where(is_frozen, runs.values, tail.columns[:, -1]))
    recent = tail._replace(sensors=sensors, latest=float(numbers[-1]), is_tied=is_tied)
    return Segment(recent, tracked)
