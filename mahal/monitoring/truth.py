"""Read the column that says which rows are known outliers."""

import numpy as np

from mahal.arrays import Floats
from mahal.columns.labels import Labels
from mahal.errors import Place, UnusableDataError, quoted
from mahal.populations.parameters import Parameters
from mahal.tables import Table, folded

_MEANINGS = {"0": 0.0, "false": 0.0, "1": 1.0, "true": 1.0, "": np.nan}
_REMEDY = "Write 1 or true for each outlier, and 0 or false for each normal row."


def read_truth(model: Parameters, table: Table, label: str) -> Floats:
    """Return (n,) values that are 1 for an outlier, 0 for a normal row, and NaN for a row with no label."""
    (position,) = table.require([label])
    if table.named and folded(label) in map(folded, (*model.features, *model.categories, *model.context)):
        raise UnusableDataError(
            f"The model reads {quoted(label)} itself, so it would be given the answers. Refit it with that in exclude."
        )
    labels = Labels.of(table.columns[position], table.missing)
    if labels is None:
        raise UnusableDataError(f"Column {quoted(label)} holds no labels. {_REMEDY}", [Place(column=label)])
    truth = np.array([_MEANINGS.get(text, np.inf) for text in labels.texts], float)[labels.codes]
    if np.isinf(truth).any():
        row = int(np.isinf(truth).argmax())
        other = quoted(labels.texts[labels.codes[row]])
        raise UnusableDataError(
            f"Column {quoted(label)} has {other} in {table.where(row)}. {_REMEDY}", [Place(row, label)]
        )
    for value, kind in (1, "an outlier"), (0, "normal"):
        if not (truth == value).any():
            raise UnusableDataError(
                f"Column {quoted(label)} has one class at most: no row is {kind}. {_REMEDY}", [Place(column=label)]
            )
    return truth
