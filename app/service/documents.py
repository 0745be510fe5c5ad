"""Model → document."""

from typing import Any

from app.service.model import Model, Population
from app.service.schemas import FORMAT


def document_of(model: Model) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "name": model.name,
        "version": model.version,
        "created_at": model.created_at,
    } | content_of(model)


def content_of(model: Model) -> dict[str, Any]:
    """The part of the document that does not depend on where it is stored."""
    content = summary_of(model) | {"features": model.features, "positional": model.positional}
    del content["n_features"]
    if model.group_by:
        content["groups"] = [{"group": each.label} | _estimate(each, model) for each in model.populations]
    else:
        content |= _estimate(model.populations[0], model)
    return content | {"notes": model.notes}


def summary_of(model: Model) -> dict[str, Any]:
    return {
        "method": model.method,
        "n_features": len(model.features),
        "n_rows": model.n_rows,
        "alpha": model.alpha,
        "cutoff": model.cutoff,
        "group_by": model.group_by,
    }


def _estimate(population: Population, model: Model) -> dict[str, Any]:
    fit = population.fit
    squared = fit.laws[model.cutoff].threshold_squared(model.alpha)
    laws = {cutoff: law for cutoff, law in fit.laws.items() if cutoff != "chi2"}
    return {
        "n_rows": fit.n_rows,
        "rank": fit.gaussian.rank,
        "mean": fit.gaussian.mean,
        "covariance": fit.gaussian.covariance,
        "threshold": squared**0.5,
        "threshold_squared": squared,
        "mcd": fit.mcd,
        "shrinkage": fit.shrinkage,
        "diagnostics": population.diagnostics,
        "laws": laws,
        "evidence": fit.evidence,
    }
