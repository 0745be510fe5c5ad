"""Offer the library's functions: `detect`, `fit`, `load` and `distances`."""

import os
import re
from collections.abc import Mapping
from typing import Any, Unpack

from mahal.fitting.assembly import fit_source, fit_table
from mahal.fitting.detection import detect_table
from mahal.fitting.sources import RowSource
from mahal.keywords import DetectKeywords, FitKeywords, MetricKeywords
from mahal.model import Model
from mahal.notes import warn_of
from mahal.options import DetectOptions, FitOptions, MetricOptions
from mahal.pairwise import DistanceMatrix, column_of_strings, pairwise_distances
from mahal.scores import Scores
from mahal.tables import write_json
from mahal.tables.inputs import (
    NO_LIMITS,
    Data,
    Expected,
    as_scored_table,
    as_table,
    covariance_fields,
    file_bytes,
    plain_document,
)


def detect(data: Data, options: DetectOptions | None = None, /, **keywords: Unpack[DetectKeywords]) -> Scores[Model]:
    """Fit a model on a table's rows, and flag the unusual ones among them.

    Parameters
    ----------
    data : data frame, array, list, dict or path
        A pandas, polars or Arrow table; an array of shape (rows, columns); rows, records or columns in lists and
        dicts; or a file in any format that the service reads. NaN and None are missing cells.
    options : DetectOptions, optional
        In place of keywords, for a caller that has parsed them already. Notes are then not also warnings.
    alpha : float, default=0.025
        The share of normal rows that may be flagged.
    explain : bool, default=False
        Say which features caused each flag.
    **keywords
        The other options of `fit` and `Model.score`, and `lof`.

    Returns
    -------
    Scores
        Its `model` is the one that was fitted.

    Examples
    --------
    >>> import numpy as np, mahal
    >>> rows = np.random.default_rng(0).normal([170, 70], [10, 8], (200, 2))
    >>> rows[17] = 17, 70
    >>> scores = mahal.detect(rows, columns=["height", "weight"], alpha=0.0001, explain=True)
    >>> scores.outliers, scores.explanations[0]["features"][0]["name"]
    (array([17]), 'height')
    """
    given = DetectOptions.either(options, keywords).with_source(data)
    scores = detect_table(as_scored_table(data, given), given)
    if not options:
        warn_of(scores.notes)
    return scores


def fit(data: Data, options: FitOptions | None = None, /, **keywords: Unpack[FitKeywords]) -> Model:
    """Learn what is normal for a table's rows.

    Parameters
    ----------
    data : data frame, array, list, dict or path
        As for `detect`.
    options : FitOptions, optional
        In place of keywords, for a caller that has parsed them already. Notes are then not also warnings.
    method : str, optional
        How the mean and covariance are estimated.
    features, exclude : sequence of str, optional
        The columns to use, or to leave out. By default, all that hold measurements are used.
    group_by : str, optional
        A column: each of its values gets a mean and covariance of its own.
    time : str, optional
        A column of times, or `index`: the rows are a series. With no such column, say `series=True`.
    alpha, cutoff : optional
        How the model flags rows unless told otherwise.
    **keywords
        The service's other options for a fit.

    Returns
    -------
    Model

    Examples
    --------
    >>> import mahal
    >>> mahal.fit({"a": [1, 2, 3, 6], "b": [2, 1, 5, 4]}, method="classical").mean
    array([3., 3.])
    """
    given = FitOptions.either(options, keywords)
    if isinstance(data, RowSource):
        model = fit_source(data, given)
    else:
        table = as_table(data, given)
        model = fit_table(table, given).model
    if not options:
        warn_of(model.notes)
    return model


def load(document: str | os.PathLike[str] | bytes | Mapping[str, Any], /) -> Model:
    """Open a model document.

    Parameters
    ----------
    document : path, JSON text, bytes or dict
        One that `Model.save`, the command line or the service wrote, or just a known `mean` and `covariance`.
        If those are pandas objects, their labels name the features.

    Returns
    -------
    Model

    Examples
    --------
    >>> import mahal
    >>> mahal.load({"mean": [0, 0], "covariance": [[1, 0], [0, 1]]}).score([[3, 4]]).distance
    array([5.])
    """
    if isinstance(document, Mapping):
        document = write_json(plain_document(document))
    elif isinstance(document, str) and re.match(r'\s*\{\s*["}]', document):  # It is JSON, not a path.
        document = document.encode()
    return Model.parse(file_bytes(document)).checked()


def distances(data: Data, /, *, model: Model | None = None, **keywords: Unpack[MetricKeywords]) -> DistanceMatrix:
    """Measure the distances between all rows, or from each row to chosen ones.

    Parameters
    ----------
    data : data frame, array, list, dict or path
        As for `detect`.
    model : Model, optional
        Its features and covariance are used. By default the covariance is the table's own.
    metric : str, default="mahalanobis"
        Or euclidean, manhattan, standardized, cosine, hamming or kl.
    to, to_rows : optional
        Another table to measure to, or the positions of some of these rows.

    Returns
    -------
    DistanceMatrix

    Examples
    --------
    >>> import mahal
    >>> mahal.distances([[0, 0], [3, 4]], metric="euclidean", to_rows=[0]).distances
    array([[0.],
           [5.]])
    """
    # The options hold a stored model's name, and only check whether there is one.
    fields: dict[str, Any] = {**keywords, "model": model and "given"}
    covariance = fields.pop("covariance", None)
    if fields.get("to") is not None:
        fields["to"] = as_table(fields["to"], MetricOptions(decimal=fields.get("decimal")))
    options = MetricOptions.of(fields)
    table = as_table(data, options)
    if covariance is not None:
        options = MetricOptions.of(fields | covariance_fields(covariance, table, options))
    strings = column_of_strings(table, options)
    if strings:
        table = as_table(data, options, Expected(strings))
    matrix = pairwise_distances(table, options, model, NO_LIMITS)
    warn_of(matrix.notes)
    return matrix
