"""Each case loses its right answer when the threshold that it is named after is removed or clearly changed."""

import numpy as np
import pytest

from tests.library.covariance.mcd import tables
from tests.shortcuts import detect, fit, flags, notes


def cases(named):
    return pytest.mark.parametrize("rows, planted", named.values(), ids=named)


@cases(
    {
        "LOG_LEVEL": tables.clustered(1, 30, 5, share=0.24, distance=14, spread=0.1),
        "SEPARATION": tables.clustered(0, 150, 3, share=0.4, distance=8),
        "MOST_FEATURE_PENALTY": tables.clustered(3, 400, 40, share=0.3, distance=9),
        "SMALLEST_CLUSTER_SHARE": tables.clustered(0, 400, 20, share=0.12, distance=8, spread=0.1),
        "NEAR_SQUARES_RATIO": tables.with_far_rows_and_cluster(5, 300, 3, share=0.3, distance=7, far_share=0.01),
        "GAP_RATIO": tables.surrounded(6, 100, 2, share=0.4, distance=7),
        "PROBE_PARTS": tables.clustered(3, 5000, 5, share=0.251, distance=12, spread=0.2),
        "MOST_CLUSTERS": tables.clustered(0, 400, 10, share=0.44, distance=12, spread=0.2, clusters=2),
        "MOST_SQUARED_PROJECTION": tables.with_far_rows_and_cluster(0, 100, 20, 0.15, 10, far_share=0.02, far_scale=3),
        "MOST_REFITS": tables.with_broken_copies(1, 400, shares=(0.05, 0.02, 0.02)),
        "FAR_DEVIATIONS": tables.with_fill_rows(6, 300, 2, share=0.05, fill=1e6, correlation=0.9999),
        "TIED": tables.clustered(0, 300, 4, share=0.4, distance=20, spread=0),
        "NEARLY_TIED": tables.rounded_cluster(5, 400, 2, share=0.3, distance=8, step=0.5),
        "SPIKE_RATIO": tables.rounded_cluster(3, 400, 2, share=0.3, distance=7, step=0.6),
        "WILD_MEDIANS": tables.rounded_cluster(1, 400, 2, share=0.2, distance=12, step=1),
        "COMMON_SHARE": tables.with_counts(0, 300, 3, columns=1, mean=0.3, share=0.1, wild=8),
        "FILL_QUARTILES and SAME_ROWS_RATIO": tables.with_counts(0, 300, 3, columns=1, mean=1, share=0.3, wild=999),
    }
)
def test_planted_outliers_are_flagged_and_few_others(rows, planted):
    flagged = detect(rows, method="mcd", missing="none").is_outlier
    assert flagged[planted].all() and flagged[~planted].mean() < 0.06


@cases(
    {
        "LOG_LEVEL": tables.one_population(51, 20, 8, "lognormal"),
        "SEPARATION": tables.one_population(110, 200, 1, "lognormal"),
        "SMALL_GROUP_PENALTY": tables.one_population(133, 50, 3, "lognormal"),
        "FEATURES_PER_PENALTY": tables.one_population(273, 60, 15, "lognormal"),
        "SMALLEST_CLUSTER_SHARE": tables.one_population(340, 60, 12, "lognormal"),
        "NEAR_SQUARES_RATIO": tables.one_population(685, 60, 15, "lognormal"),
        "GAP_RATIO": tables.one_population(2, 200, 8, "heavy-tailed"),
    }
)
def test_a_long_tail_is_no_cluster(rows, planted):
    assert "separate_cluster" not in notes(fit(rows, method="mcd"))


@cases(
    {
        "TIED": tables.with_counts(2, 300, 3, columns=3, mean=0.3, share=0.05, wild=15),
        "NEARLY_TIED, COMMON_SHARE and FILL_QUARTILES": tables.with_mode(0, 400, 3, share=0.38, value=-10, step=0.3),
        "SPIKE_SHARE": tables.with_mode(5, 400, 2, share=0.25, value=-10),
        "WILD_MEDIANS": tables.with_levels(0, 400, 3, levels=(-1, 0, 1, 3), shares=(0.2, 0.48, 0.2, 0.12)),
        "LOST_LEVEL_VARIANCE": tables.with_levels(2, 400, 3, (-1, 0, 1, 30), (0.2, 0.42, 0.2, 0.18), shift=10),
    }
)
def test_ordinary_tied_values_are_not_flagged(rows, planted):
    assert detect(rows, method="mcd").is_outlier[~planted].mean() < 0.09


def test_sparse_amounts_are_not_wild_in_every_column():
    """Guard the value of `MOST_WILD_SHARE`. These rows are far from Gaussian, so more than alpha are flagged anyway."""
    rows, _ = tables.with_amounts(0, 400, 10, columns=10, share=0.3)
    assert detect(rows, method="mcd").is_outlier.mean() < 0.3


def test_scattered_fill_values_do_not_blind_counts(rng):
    """Guard the value of `MOST_WILD_SHARE`."""
    rows = rng.poisson(1, (400, 6)).astype(float)
    rows[rng.random(rows.shape) < 0.03] = 999
    assert flags(fit(rows, method="mcd"), [[1, 1, 1, 1, 1, 1], [20, 1, 1, 1, 1, 1]]) == [False, True]


def test_a_repeated_error_in_a_sixth_of_the_rows_is_no_idle_value(rng):
    """Guard the value of `SPIKE_SHARE`."""
    rows = rng.normal(size=(400, 2))
    rows[:64, 0] = 8
    assert detect(rows, method="mcd").is_outlier[:64].all()


def test_the_default_support_is_more_efficient_than_half(rng):
    """Guard the value of `WIDE_SUPPORT`."""
    clean = rng.normal(size=(30, 60, 4))

    def error(**options):
        return np.mean([(fit(rows, method="mcd", **options).covariance - np.eye(4)) ** 2 for rows in clean])

    assert error() < 0.8 * error(support_fraction=0.5)
