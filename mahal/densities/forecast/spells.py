"""Describe the spells in which a sensor says nothing, because it is frozen or silent."""

from typing import NamedTuple

from mahal.arrays import Indices

# In place of a slot: the run began before this batch.
EARLIER = -1


class Spell(NamedTuple):
    """A run of equal or of missing values in one `sensor`, from the slot `first`, which is too long in `slots`."""

    sensor: int
    first: int
    slots: Indices


class Spells(NamedTuple):
    """Holds the spells that were `found` in a batch, and the (p,) first slots of the runs that its columns end in."""

    found: list[Spell]
    last_firsts: Indices
