"""Choose a table's features for a fit."""

from dataclasses import replace
from itertools import compress

import numpy as np

from mahal.columns.choosing import choose_features
from mahal.columns.gathering import Features
from mahal.columns.kinds import Reason
from mahal.columns.settings import ReadSettings
from mahal.limits import FEWEST_CELLS
from mahal.options import FitOptions
from mahal.populations.groups import group_columns
from mahal.tables import Table, time_columns

_NEARLY_EMPTY = Reason("empty_column", f"has under {FEWEST_CELLS} values")


def features_of(table: Table, options: FitOptions) -> tuple[Features, ReadSettings]:
    """Return the features, and what a model remembers of how they were read."""
    reserved = *options.label_columns, *(time_columns(table, options.time) if options.time else ())
    if options.group_by and "," in options.group_by:
        reserved = *(name for name in reserved if name != options.group_by), *group_columns(table, options.group_by)
    chosen = choose_features(table, features=options.features, exclude=options.exclude, reserved=reserved)
    settings = ReadSettings.of(table, chosen)
    chosen = settings.without_codes(chosen)
    if options.uses_gaps and not options.features:
        chosen = _without_nearly_empty(chosen)
    return chosen, settings


def _without_nearly_empty(chosen: Features) -> Features:
    """Set aside each column with a value or two, which has no spread to judge the next by."""
    first_rows = chosen.values[: 3 * FEWEST_CELLS]
    if len(first_rows) < 3 * FEWEST_CELLS or not np.isnan(first_rows).any():
        return chosen
    is_kept = np.count_nonzero(np.isfinite(chosen.values), axis=0) >= FEWEST_CELLS
    if is_kept.all() or not is_kept.any():
        return chosen
    set_aside = {**chosen.set_aside, _NEARLY_EMPTY: list(compress(chosen.names, ~is_kept))}
    names = tuple(compress(chosen.names, is_kept))
    return replace(chosen, names=names, values=chosen.values[:, is_kept], set_aside=set_aside)
