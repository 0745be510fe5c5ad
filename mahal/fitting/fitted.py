"""Hold the populations of a table once they are fitted, before they are assembled into a model."""

from typing import NamedTuple

from mahal.densities.estimator import Training
from mahal.notes import Note
from mahal.populations.groups import Groups, Membership
from mahal.populations.pool import Pool


class FittedPopulations(NamedTuple):
    """A training for each population, the rows that each has, and how many of all got a score and a flag."""

    trainings: list[Training]
    membership: Membership
    notes: tuple[Note, ...]
    n_scored: int
    n_flagged: int
    groups: Groups | None = None
    pool: Pool | None = None
