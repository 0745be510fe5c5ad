"""Write a model's parameters as its document."""

from dataclasses import asdict
from typing import Any

import numpy as np

from mahal.discrete import stored
from mahal.document.strict import FORMAT
from mahal.populations.groups import Groups
from mahal.populations.parameters import Parameters
from mahal.populations.pool import Pool


def write_document(model: Parameters) -> dict[str, Any]:
    """Return the document, with arrays and dataclasses for its lists and objects."""
    document: dict[str, Any] = {"format": FORMAT}
    document |= {"name": model.name, "version": model.version, "created_at": model.created_at}
    document |= {"method": model.method, "n_rows": model.n_rows, "alpha": model.alpha, "cutoff": model.cutoff}
    document |= {"group_by": model.group_by, "features": model.features, "positional": model.positional}
    if model.groups and model.groups.several:
        document["group_columns"] = model.groups.several
    if model.groups and model.pool:
        document |= _pooled_groups(model, model.groups, model.pool)
    elif model.groups:
        document |= _separate_groups(model, model.groups)
    else:
        document |= model.population.to_document(model.features, model.level(model.alpha))
    document["categories"] = model.categories
    document |= model.context_columns.to_document()
    if model.text_checks:
        document["text_checks"] = stored.to_document(model.text_checks)
    if model.label_census:
        document["label_census"] = {name: each.to_document() for name, each in model.label_census.items()}
    document |= {"reading": model.read_settings.to_document(), "origin": model.origin, "notes": model.notes}
    if model.order:
        spelling = model.order.spelling
        document["time"] = spelling and {"column": model.order.column, **asdict(spelling)}
    return document


def _separate_groups(model: Parameters, groups: Groups) -> dict[str, Any]:
    parts = [
        {"group": label, "method": each.density.method, "cutoff": each.cutoff}
        | each.to_document(model.features, model.level(model.alpha))
        for label, each in zip(groups.labels, model.populations, strict=True)
    ]
    return {"group_is_optional": groups.is_optional, "groups": parts}


def _pooled_groups(model: Parameters, groups: Groups, pool: Pool) -> dict[str, Any]:
    parts = []
    for label, population, group, mean in zip(groups.labels, model.populations, pool.groups, pool.means, strict=True):
        part: dict[str, Any] = {"group": label, "n_rows": group.n_rows, "mean": mean, "mean_rows": group.size}
        part |= population.thresholds(model.level(model.alpha))
        lacking = np.flatnonzero(np.isnan(group.mean)).tolist()
        if lacking:
            part["lacking"] = lacking
        parts.append(part)
    return {"pooled": pool.shared.to_document(model.features, model.level(model.alpha)), "groups": parts}
