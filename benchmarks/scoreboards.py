"""Tables with known errors, on which the default is scored. The same tables are drawn on every run."""

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np

from benchmarks import everyday
from tests.library import real

# Some rows, and which of them are errors.
Case = tuple[np.ndarray, np.ndarray]


def with_first(rows: np.ndarray, share: float, spoil: Callable[[np.ndarray], np.ndarray]) -> Case:
    """Spoil the first share of the rows."""
    is_error = np.arange(len(rows)) < share * len(rows)
    spoiled = rows.astype(float)
    spoiled[is_error] = spoil(spoiled[is_error])
    return spoiled, is_error


def everyday_errors(rng: np.random.Generator) -> Iterator[Case]:
    """Yield public tables with a wrong cell in one row of a hundred."""
    return (everyday.spoiled(rng, rows) for rows in everyday.tables())


def repeated_slips(rng: np.random.Generator) -> Iterator[Case]:
    """Yield public tables in which 2% or 12% of the rows give a narrow positive column in thousands."""
    for rows in list(everyday.tables())[::2]:
        is_narrow = (rows.max(axis=0) < 50 * rows.min(axis=0)) & (rows.min(axis=0) > 0)
        suitable = np.flatnonzero(is_narrow & [len(np.unique(column)) > 50 for column in rows.T])
        for share in (0.02, 0.12) if len(suitable) else ():
            units = np.where(np.arange(rows.shape[1]) == rng.choice(suitable), 1000, 1)
            yield with_first(rng.permutation(rows), share, units.__rtruediv__)


def bad_batches(rng: np.random.Generator) -> Iterator[Case]:
    """Yield tables with a batch that is shifted near or far, or that has fill values strewn in it."""

    def filled(rows: np.ndarray) -> np.ndarray:
        return np.where(np.eye(5)[rng.integers(5, size=len(rows))], -1e4, rows)

    for n, share, shift in product((200, 1500), (0.04, 0.1, 0.2, 0.35), (5, 7, 20)):
        yield with_first(rng.normal(size=(n, 5)), share, (shift * np.eye(5)[0]).__add__)
        rows, is_error = with_first(rng.normal(size=(n, 5)), share, (shift * np.array([1, -1, 1, 0, 0])).__add__)
        yield np.exp(rows / 2), is_error
    for draw, share in product((real.heavy, real.lognormal, real.counts), (0.04, 0.15)):
        yield with_first(draw(rng, 1000), share, filled)


def small_tables(rng: np.random.Generator) -> Iterator[Case]:
    """Yield tables of a few dozen rows, each with one cell that is far out."""
    for draw, n, p, _ in product((real.bell, real.lognormal, real.heavy), (12, 20, 40), (3, 8, 30), range(3)):
        rows = draw(rng, n, p)
        yield with_first(rows, 1 / n / 2, (20 * rows[:, 0].std() * np.eye(p)[0]).__add__)


def wide_tables(rng: np.random.Generator) -> Iterator[Case]:
    """Yield spectra, counts, replicates and classes of 200 columns, with a band shifted in some rows."""

    def spectra(n: int) -> np.ndarray:
        return rng.normal(size=(n, 4)) @ rng.normal(size=(4, 200)) + rng.normal(size=(n, 200))

    def classes(n: int) -> np.ndarray:
        return 2 * rng.normal(size=(6, 200))[rng.integers(6, size=n)] + rng.normal(size=(n, 200))

    def replicates(n: int) -> np.ndarray:
        return np.repeat(spectra(n // 3), 3, axis=0) + rng.normal(0, 0.1, (n, 200))

    def long_tailed(n: int) -> np.ndarray:
        return spectra(n) * np.exp(rng.normal(0, 0.15, (n, 1)))

    for draw, n, share, shift in product((spectra, classes, replicates, long_tailed), (90, 300), (0.03, 0.2), (2, 4)):
        yield with_first(draw(n), share, (shift * (np.arange(200) < 30)).__add__)
    for n in 90, 300:
        rows, is_error = with_first(spectra(n), 0.03, (4 * (np.arange(200) < 30)).__add__)
        yield np.exp(rows / 2), is_error


BOARDS = {
    "Everyday errors": everyday_errors,
    "Repeated slips": repeated_slips,
    "Bad batches": bad_batches,
    "Small tables": small_tables,
    "Wide tables": wide_tables,
}
