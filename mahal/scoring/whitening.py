"""Give a table's rows in a model's own coordinates."""

import numpy as np

from mahal.arrays import Floats
from mahal.densities.abilities import Whitenable
from mahal.populations.parameters import Parameters
from mahal.results import Whitened
from mahal.scoring.matching import match_rows
from mahal.tables import Table


def whiten(model: Parameters, table: Table) -> Whitened:
    """Whiten each row by its population. One with fewer axes than the widest has zeros for the rest."""
    densities = [model.require(Whitenable, each) for each in model.populations]
    rows = match_rows(model, table)
    ranks = [each.density.rank for each in model.populations]
    names = [f"pc{number + 1}" for number in range(max(ranks))]
    has_remainder = min(ranks) < len(model.features)
    if has_remainder:
        names.append(densities[ranks.index(min(ranks))].remainder_name)

    def of_population(number: int, values: Floats) -> Floats:
        coordinates, off = densities[number].whiten(model.populations[number].transformed(values))
        if not has_remainder:
            return coordinates
        return np.column_stack([coordinates, np.zeros((len(values), max(ranks) - ranks[number])), off])

    parts = rows.membership.map(of_population, rows.judged)
    return Whitened(names, rows.membership.join(parts, (len(rows.values), len(names))), rows.notes, table.frame_index)
