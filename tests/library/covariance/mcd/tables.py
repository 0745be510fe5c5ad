"""Seeded tables whose outliers are known. Each function returns the rows and a mask of the planted outliers."""

import numpy as np


def _gaussian(seed, n, p, share=0):
    rng = np.random.default_rng(seed)
    return rng, rng.normal(size=(n, p)), np.arange(n) < round(share * n)


def _directions(rng, count, p):
    vectors = rng.normal(size=(count, p))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def clustered(seed, n, p, share, distance, spread=1, clusters=1):
    """A share of the rows lies in clusters, `distance` standard deviations from the others."""
    rng, rows, planted = _gaussian(seed, n, p, share)
    centres = distance * _directions(rng, clusters, p)
    rows[planted] = spread * rows[planted] + centres[np.arange(planted.sum()) % clusters]
    return rows, planted


def surrounded(seed, n, p, share, distance):
    """A share of the rows lies on a sphere around the others."""
    rng, rows, planted = _gaussian(seed, n, p, share)
    rows[planted] = distance * _directions(rng, planted.sum(), p)
    return rows, planted


def one_population(seed, n, p, shape):
    rng, rows, planted = _gaussian(seed, n, p)
    shapes = {
        "lognormal": np.exp(rows),
        "heavy-tailed": rows / np.sqrt(rng.chisquare(3, (n, 1)) / 3),
    }
    return shapes[shape], planted


def with_mode(seed, n, p, share, value, step=0):
    """The first column, rounded to `step`, has one ordinary value in a share of the rows."""
    _, rows, is_mode = _gaussian(seed, n, p, share)
    if step:
        rows[:, 0] = np.round(rows[:, 0] / step) * step
    rows[is_mode, 0] = value
    return rows, np.zeros(n, bool)


def rounded_cluster(seed, n, p, share, distance, step):
    """A cluster that lies off in the first column only, and that column is rounded to `step`."""
    _, rows, planted = _gaussian(seed, n, p, share)
    rows[:, 0] = np.round((rows[:, 0] + distance * planted) / step) * step
    return rows, planted


def with_counts(seed, n, p, columns, mean, share=0, wild=0):
    """The first `columns` are Poisson counts, but for a share of the rows, which have `wild` in the first."""
    rng, rows, planted = _gaussian(seed, n, p, share)
    rows[:, :columns] = rng.poisson(mean, (n, columns))
    rows[planted, 0] = wild
    return rows, planted


def with_amounts(seed, n, p, columns, share):
    """The first `columns` are zero, but for a lognormal amount in a share of their cells."""
    rng, rows, planted = _gaussian(seed, n, p)
    rows[:, :columns] = np.exp(rows[:, :columns]) * (rng.random((n, columns)) < share)
    return rows, planted


def with_levels(seed, n, p, levels, shares, shift=0):
    """The first column takes a few ordinary levels, and each unit of it moves the other columns by `shift`."""
    rng, rows, planted = _gaussian(seed, n, p)
    rows[:, 0] = rng.choice(levels, n, p=shares)
    rows[:, 1:] += shift * rows[:, :1]
    return rows, planted


def with_fill_rows(seed, n, p, share, fill, correlation=0):
    """A fifth of the rows is a cluster, and another share has `fill` added to every cell."""
    rows, planted = clustered(seed, n, p, 0.2, 12)
    rows[:, 1] = correlation * rows[:, 0] + np.sqrt(1 - correlation**2) * rows[:, 1]
    count = round(share * n)
    rows[-count:], planted[-count:] = rows[-count:] + fill, True
    return rows, planted


def with_broken_copies(seed, n, shares):
    """A tenth of the rows is a cluster. Each column has a copy, which is wrong in its own share of the rows."""
    rows, planted = clustered(seed, n, len(shares), 0.1, 12)
    rng = np.random.default_rng([seed, 1])
    is_wrong = rng.random(rows.shape) < shares
    copies = rows + is_wrong * rng.choice([-1, 1], rows.shape)
    return np.hstack([rows, copies]), planted | is_wrong.any(axis=1)


def with_far_rows_and_cluster(seed, n, p, share, distance, far_share, far_scale=100):
    """A tight cluster, and some other rows with `far_scale` times the spread."""
    rows, planted = clustered(seed, n, p, share, distance, spread=0.2)
    count = round(far_share * n)
    rows[-count:], planted[-count:] = far_scale * rows[-count:], True
    return rows, planted
