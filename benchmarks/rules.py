"""What each rule of the default earns: `python -m benchmarks.rules [WORD ...]`.

Each rule is switched off in turn, and the scoreboards are run. Words pick the rules whose names hold them.
"""

import sys
import warnings
from collections.abc import Iterator
from functools import cache
from multiprocessing import Pool
from unittest.mock import patch

import numpy as np
from sklearn.metrics import average_precision_score

from benchmarks.everyday import ours
from benchmarks.measuring import print_table
from benchmarks.scoreboards import BOARDS, Case
from mahal.covariance.matching import Line


def always(answer: object) -> object:
    return lambda *_, **__: answer


def no_rows(rows: np.ndarray, *_: object) -> np.ndarray:
    return np.zeros(len(rows), bool)


# Each rule's name, the name in `mahal` that holds it, and what stands there without it.
RULES: dict[str, tuple[str, object]] = {
    "Resolution": ("densities.mixture.shape.rounding_variances", lambda rows: 1e-9 * rows.var(axis=0)),
    "Modes": ("covariance.splitting.MOST_FOUND", 1),
    "Cells": ("densities.mixture.views.Line.gated", always(Line())),
    "Magnitudes": ("densities.magnitudes.Magnitudes.is_open", True),
    "Rare values": ("densities.gaussian.rare.RareValues.found_in", always(None)),
    "Rare breaks of a relation": ("densities.gaussian.rare.RareValues.breaking", always(None)),
    "A rare column that others explain stays": ("densities.gaussian.rare.MOST_EXPLAINED", 1),
    "Each column's cells have their own scale": ("densities.mixture.views.CELL_TAIL_SHARE", 0.5),
    "A row that is odd all over counts less": ("densities.mixture.views.FAR_RATE", 1),
    "Separate modes ignore the cloud": ("densities.mixture.views.MOST_DOUBT", 0),
    "A mode in another unit is none": ("densities.mixture.shape.in_another_unit", no_rows),
    "Far rows that make no mode are left out": ("densities.mixture.shape._strays", no_rows),
    "A far cluster beside a transformed bell": ("densities.mixture.training.is_one_bell", always(False)),
    "Far cluster: up to 45%": ("densities.gaussian.far_clusters.MOST_WIDELY_APART", 0.25),
    "Far cluster: not the breaks of a relation": ("densities.gaussian.far_clusters._only_leave_a_plane", always(False)),
    "Bell: no modes": ("densities.mixture.bell_shape._inner_rows_form_modes", always(False)),
    "Bell: a near cluster is no tail": ("densities.mixture.bell_shape.VALLEY_WIDTH", 1e9),
    "Bell: no heavy tail": ("densities.mixture.bell_shape.TAIL_GAIN", np.inf),
    "Bell: no transform gains": ("densities.mixture.bell_shape.TRANSFORM_GAIN", np.inf),
    "Bell: Gaussian columns": ("densities.mixture.bell_shape.MANY_SHARE", 1),
    "Small: shrinkage": (
        "densities.mixture.fitting._has_few_rows",
        lambda source: source.n_fitted < 1.5 * source.n_varying + 1,
    ),
    "Small: wild cells": ("densities.mixture.fitting.WILD_IN_SMALL_TABLES", np.inf),
    "Small: Student's t for pca": ("densities.subspace.fitting.FEWEST_FITTED", 12),
    "Wide: cluster edge": ("densities.subspace.search.CLUSTER_EDGE", 4.5),
    "Wide: tail": ("densities.subspace.fitting.GAP", 0),
    "Wide: other classes": ("densities.subspace.leading_modes.MOST_CLASS_OFFSET", -np.inf),
    "Wide: replicates": ("densities.subspace.fitting.distinct_rows", always(None)),
    "Wide: logarithms": ("densities.subspace.logarithms.SKEWED_SHARE", 1),
    "Wide: skewed directions": ("densities.subspace.start.SKEWING_STEPS", 0),
}


@cache
def cases(board: str) -> list[Case]:
    return [case for case in BOARDS[board](np.random.default_rng(26)) if case[1].any()]


def figures(board: str) -> list[float]:
    """Return the means, over a board's tables, of the average precision and of the untouched rows flagged."""
    results = []
    for rows, is_error in cases(board):
        distances, is_flagged = ours(rows)
        precision = average_precision_score(is_error, distances)
        results.append([precision, is_flagged[is_error].mean(), is_flagged[~is_error].mean()])
    return np.mean(results, axis=0).tolist()


def figures_without(rule: str | None) -> np.ndarray:
    """Return the (boards, 3) figures without a rule, or with all of them."""
    warnings.simplefilter("ignore")
    if not rule:
        return np.array([figures(board) for board in BOARDS])
    target, replacement = RULES[rule]
    with patch(f"mahal.{target}", replacement):
        return figures_without(None)


def changes(rules: list[str]) -> Iterator[list[str]]:
    """Yield the figures with all rules, and then how each rule's absence moves them. Slight moves are left out."""
    whole = figures_without(None)
    yield ["None", *(f"{precision:.3f}, {caught:.1%}, {flagged:.1%}" for precision, caught, flagged in whole)]
    with Pool() as pool:
        for rule, without in zip(rules, pool.imap(figures_without, rules), strict=True):
            moves = [
                "{:+.3f}, {:+.1%}, {:+.1%}".format(*move) * bool(abs(move).max() > 0.002) for move in without - whole
            ]
            yield [rule, *moves]


if __name__ == "__main__":
    chosen = [rule for rule in RULES if any(word in rule for word in sys.argv[1:] or [""])]
    title = "Without each rule: average precision, errors caught, untouched rows flagged"
    print_table(title, ["Rule switched off", *BOARDS], changes(chosen))
