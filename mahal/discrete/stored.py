"""Write the checks of text as a part of the model document, and read them back."""

from typing import Any

import numpy as np

from mahal.discrete.checks import TextChecks
from mahal.discrete.discriminant import Discriminant, Scaling
from mahal.discrete.label_density import LabelDensity
from mahal.discrete.vocabulary import Vocabulary
from mahal.discrete.words import WordCounts
from mahal.document.text_checks import LabelsDocument, TextChecksDocument
from mahal.errors import InvalidModelError

_MISFIT = "The parts of `text_checks` do not suit each other or the features. Export the model again."


def to_document(checks: TextChecks) -> dict[str, Any]:
    """Return the document's section `text_checks`."""
    return {
        "n_rows": checks.n_rows,
        "n_tests": checks.n_tests,
        "words": checks.words,
        "scaling": checks.scaling,
        "labels": list(map(_labels_document, checks.densities)),
    }


def from_document(stated: TextChecksDocument, p: int) -> TextChecks:
    """Read the section for a model of p features. Raise if its parts do not fit."""
    scaling = None
    if stated.scaling:
        features = np.array(stated.scaling.features)
        _require(features.max() < p)
        low, high = _matrix([stated.scaling.low, stated.scaling.high], len(features), 2)
        _require(bool((low < high).all()))
        scaling = Scaling(features, low, high)
    densities = tuple(_density(each, len(scaling.features) if scaling else 0) for each in stated.labels)
    columns = {each.column for each in densities}
    _require(len(columns) == len(densities) and {each.partner for each in densities} <= {*columns, None})
    words = {name: WordCounts(each.recurring, each.n_slips) for name, each in stated.words.items()}
    return TextChecks(stated.n_rows, densities, scaling, words, stated.n_tests)


def _labels_document(density: LabelDensity) -> dict[str, Any]:
    vocabulary = density.vocabulary
    # JSON objects have no order, so the labels and their counts are two lists.
    document: dict[str, Any] = {"column": density.column, "labels": vocabulary.labels}
    document |= {"counts": list(vocabulary.counts.values()), "n_rows": vocabulary.n_rows}
    document |= {"n_misspelled": vocabulary.n_misspelled, "came_in_runs": vocabulary.came_in_runs}
    document["n_related"] = density.n_related
    document |= {"partner": density.partner, "pairs": density.pairs, "discriminant": density.discriminant}
    return document | {"lowest": density.lowest, "n_sampled": density.n_sampled}


def _density(stated: LabelsDocument, q: int) -> LabelDensity:
    """Read one column's density, whose discriminant takes q scores."""
    k = stated.n_related
    _require(k <= len(set(stated.labels)) == len(stated.labels) == len(stated.counts))
    _require(bool(stated.partner) == bool(stated.pairs))
    vocabulary = Vocabulary(
        dict(zip(stated.labels, stated.counts, strict=True)), stated.n_rows, stated.n_misspelled, stated.came_in_runs
    )
    discriminant = None
    if stated.discriminant:
        _require(q > 0)
        intercepts = _matrix([stated.discriminant.intercepts], k, 1)[0]
        discriminant = Discriminant(_matrix(stated.discriminant.slopes, q, k), intercepts)
    pairs = _matrix(stated.pairs, k, len(stated.pairs))
    lowest = np.sort(stated.lowest)
    return LabelDensity(stated.column, vocabulary, k, stated.partner, pairs, discriminant, lowest, stated.n_sampled)


def _matrix(rows: list[list[float]], width: int, height: int) -> Any:
    _require(len(rows) == height and all(len(row) == width for row in rows))
    return np.array(rows, float).reshape(height, width)


def _require(holds: bool) -> None:
    if not holds:
        raise InvalidModelError(_MISFIT)
