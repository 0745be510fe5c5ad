"""Correlated Gaussian rows with planted outliers."""

import numpy as np

KINDS = ("shifted", "clustered", "point mass", "radial")


def contaminated(rng: np.random.Generator, n: int, p: int, kind: str = "shifted", share: float = 0.1) -> np.ndarray:
    """The first `share` of the rows are outliers. Half of the tables have condition number 1e6."""
    rows, count = rng.normal(size=(n, p)), int(n * share)
    direction = rng.normal(size=p)
    shift = direction / np.linalg.norm(direction) * rng.choice([2, 4, 10]) * (p**0.5 + 1)
    if kind == "radial":
        rows[:count] *= rng.choice([3, 10])
    else:
        rows[:count] = rows[:count] * {"shifted": 1, "clustered": 0.1, "point mass": 1e-3}[kind] + shift
    mixing = np.linalg.qr(rng.normal(size=(p, p)))[0] * np.geomspace(1, rng.choice([0.3, 1e-3]), p)
    return rows @ mixing.T
