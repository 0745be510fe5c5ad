"""Put times into a named zone, whose wall clock a series' routine follows."""

from dataclasses import replace
from datetime import UTC, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from mahal.arrays import Floats
from mahal.tables.times.values import DAY, EARLIEST, EPOCH, LATEST, Times

# In seconds. Every zone changes its offset on a quarter of an hour.
_QUARTER = 900


def in_zone(times: Times, name: str) -> Times:
    """Return the times with the zone's offsets. Those that stated none are read as its wall clock."""
    if not times.is_calendar:
        return times
    zone = ZoneInfo(name)
    seconds = _from_wall_clock(times, zone) if times.is_wall_clock else times.seconds
    return Times(seconds, replace(times.spelling, zone=name), _offsets(seconds, zone))


def _from_wall_clock(times: Times, zone: ZoneInfo) -> Floats:
    """Return (n,) local times in UTC. An hour that autumn repeats is its second pass once the clock has gone back."""
    wall = times.local
    before, after = _offsets(wall - DAY, zone), _offsets(wall + DAY, zone)
    suits_before, suits_after = _offsets(wall - before, zone) == before, _offsets(wall - after, zone) == after
    is_repeated = suits_before & suits_after & (before != after)
    has_gone_back = np.zeros(len(wall), bool)
    if times.summer is not None:
        for day in np.unique(wall[is_repeated] // DAY).tolist():
            own = is_repeated & (wall // DAY == day)
            has_gone_back[own] = times.summer[own] < times.summer[own].max()
    return wall - np.where(suits_after & (has_gone_back | ~suits_before), after, before)


def _offsets(seconds: Floats, zone: ZoneInfo) -> Floats:
    """Return the zone's offsets, in seconds, at (n,) times in UTC. Each day is looked up once, unless it changes."""
    seconds = np.nan_to_num(seconds).clip(EARLIEST + 2 * DAY, LATEST - 2 * DAY)
    offsets = _looked_up(seconds // DAY * DAY, zone)
    changes = offsets != _looked_up(seconds // DAY * DAY + DAY, zone)
    offsets[changes] = _looked_up(seconds[changes] // _QUARTER * _QUARTER, zone)
    return offsets


def _looked_up(seconds: Floats, zone: ZoneInfo) -> Floats:
    different, positions = np.unique(seconds, return_inverse=True)
    moments = (EPOCH.replace(tzinfo=UTC) + timedelta(seconds=each) for each in different.tolist())
    return np.array([(each.astimezone(zone).utcoffset() or timedelta()).total_seconds() for each in moments])[positions]
