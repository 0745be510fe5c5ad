"""Samples of rows are spread over the whole table, and over every phase of a cycle."""

import numpy as np
import pytest

from mahal.arrays import scattered


@pytest.mark.parametrize("period", [2, 3, 7, 24])
@pytest.mark.parametrize("stride", [1, 2, 3, 24, 168])
def test_a_sample_meets_every_phase_of_a_cycle(period, stride):
    positions = scattered(5000 * stride, 5000)
    assert (positions // stride == np.arange(5000)).all()
    assert np.bincount(positions % period) == pytest.approx(5000 / period, rel=0.1)


@pytest.mark.parametrize("n", [0, 1, 9, 10])
def test_few_rows_are_all_taken(n):
    assert scattered(n, 10).tolist() == list(range(n))
