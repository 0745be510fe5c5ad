"""Put a given mean and covariance that have labels into the order of the features."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mahal.errors import InvalidOptionError, listed
from mahal.options import MetricOptions, TableOptions
from mahal.tables.inputs.frames import from_pandas, in_numbered_order
from mahal.tables.inputs.python_values import as_json_value, is_pandas
from mahal.tables.inputs.reading import as_table
from mahal.tables.table import Table


def covariance_fields(covariance: Any, table: Table, options: MetricOptions) -> dict[str, Any]:
    """Return the options `covariance` and `features` for a given covariance of shape (features, features).

    If both the covariance and the table have names, the covariance names the features and is put in their order.
    """
    labelled = _matrix_as_table(covariance)
    if not (labelled and labelled.named and table.named):
        return {"covariance": _in_feature_order(covariance, labelled, ())}
    left_out = table.require(options.exclude)
    positions = table.require(options.features)
    if not positions:
        positions = [at for at in sorted(table.require(labelled.names)) if at not in left_out]
    features = [table.names[at] for at in dict.fromkeys(positions)]
    return {"covariance": _in_feature_order(covariance, labelled, features), "features": features}


def plain_document(document: Mapping[str, Any]) -> dict[str, Any]:
    """Return a model document in which a labelled `mean` or `covariance` has become lists in the features' order.

    If the document names no features, the labels do.
    """
    fields = dict(document)
    mean: Any = document.get("mean")
    covariance = document.get("covariance")
    mean_table = from_pandas(mean.to_frame().T) if is_pandas(mean, "Series") else None
    covariance_table = _matrix_as_table(covariance)
    features: Sequence[str]
    if fields.get("features") is None:
        features = next((table.names for table in (mean_table, covariance_table) if table and table.named), ())
    else:
        features = list(fields["features"])
    if features:
        fields["features"] = features
    if mean_table:
        order = _positions(mean_table, features, "mean")
        fields["mean"] = [as_json_value(mean_table.columns[at])[0] for at in order]
    if covariance_table:
        fields["covariance"] = _in_feature_order(covariance, covariance_table, features)
    return fields


def _matrix_as_table(matrix: Any) -> Table | None:
    """Return a matrix as a table with its rows in the order of its columns, or None if it is not a frame."""
    if is_pandas(matrix, "DataFrame"):
        matrix = in_numbered_order(matrix)
        if matrix.index.is_unique and set(matrix.index) == set(matrix.columns):
            matrix = matrix.loc[matrix.columns]
        elif list(matrix.index) != list(range(len(matrix))):
            raise InvalidOptionError("The covariance's rows and columns have different labels. Label them alike.")
    return as_table(matrix, TableOptions()) if hasattr(matrix, "columns") else None


def _in_feature_order(matrix: Any, table: Table | None, features: Sequence[str]) -> Any:
    """Return a square matrix as nested lists, with rows and columns in the order of the features."""
    if table is None or table.n_rows != len(table.names):  # Whoever uses it refuses a wrong shape.
        return np.asarray(matrix).tolist()
    order = _positions(table, features, "covariance")
    return np.array([np.asarray(table.columns[at])[order] for at in order]).T.tolist()


def _positions(table: Table, features: Sequence[str], what: str) -> list[int]:
    """Return each feature's position in the table, or all positions if there are no names to match."""
    if not (features and table.named):
        return list(range(len(table.names)))
    absent = [name for name in features if table.find(name) is None]
    if absent:
        raise InvalidOptionError(f"The {what} has no label {listed(absent)}. Label it with the features' names.")
    return table.require(features)
