import numpy as np
from pytest import approx

from mahal.covariance.moments import Moments
from mahal.covariance.normality import normality_p_value
from mahal.covariance.source import RowSource
from mahal.tables import numbered
from tests import naive
from tests.shortcuts import correlated


def test_merged_pieces_equal_the_whole_despite_an_offset(rng):
    rows = correlated(rng, 9000, 12)
    empty = Moments.of(rows[:0])
    merged = sum((Moments.of(piece + 1e9) for piece in np.split(rows, [1, 1, 700])), empty)
    assert merged.mean - 1e9 == approx(rows.mean(axis=0), abs=1e-6)
    assert merged.covariance == approx(np.cov(rows.T), abs=1e-6)


def test_rows_can_be_taken_out_and_weighted(rng):
    rows, weights = correlated(rng, 300, 3), rng.random(300)
    assert (Moments.of(rows) - Moments.of(rows[:40])).covariance == approx(np.cov(rows[40:].T))
    assert Moments.of(rows, weights=weights).covariance == approx(np.cov(rows.T, aweights=weights))


def test_mardias_test_matches_its_definition(rng):
    for n, p in (30, 8), (400, 3), (90, 2):
        rows = rng.standard_t(12, size=(n, p))
        assert normality_p_value(RowSource.of(rows, numbered(rows.shape[1]))) == approx(naive.mardia_p_value(rows))
