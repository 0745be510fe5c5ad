"""Document → Model. Whatever a document leaves out is worked out, and whatever it states is checked."""

import numpy as np
from pydantic import ValidationError

from app.errors import InvalidModelError, UnreadableError, quoted
from app.notes import Note
from app.service import remarks
from app.service.fitting import require_modest_size
from app.service.groups import MOST_GROUPS, key_of
from app.service.model import Diagnostics, Label, Model, Population, law_for
from app.service.schemas import FORMAT, Estimate, LawDocument, ModelDocument
from app.stats.fit import Evidence, Fit, McdFacts, calibrate, laws_with
from app.stats.gaussian import Gaussian
from app.stats.laws import Law
from app.tables import numbered

_EXAMPLE = '{"mean": [0, 0], "covariance": [[1, 0], [0, 1]]}'


def import_model(text: bytes) -> Model:
    """A document from outside, which may be hand-written or edited."""
    model = load_model(text)
    for population in model.populations:
        _require_consistent(population.fit)
        law_for(population.fit.laws, model.cutoff, model.alpha)
    return model


def load_model(text: bytes) -> Model:
    document = _parsed(text)
    if bool(document.group_by) != bool(document.groups) or (document.groups and document.mean):
        raise InvalidModelError("A model has either a mean and covariance, or group_by and groups. Send one pair.")
    estimates: list[tuple[Estimate, Label | None]] = [(each, each.group) for each in document.groups or ()]
    estimates = estimates or [(document, None)]
    if len({key_of(label) for _, label in estimates}) < len(estimates) or len(estimates) > MOST_GROUPS:
        raise InvalidModelError(f"The groups must differ, and be at most {MOST_GROUPS:,}. Remove the surplus.")
    p = len(document.features or estimates[0][0].mean or ())
    require_modest_size(p, len(estimates))
    features = tuple(document.features or numbered(p))
    if len({name.strip() for name in features} - {"", document.group_by}) < p:
        raise InvalidModelError("Some features have the same name, or none. Give each a name of its own.")
    populations = tuple(_population(estimate, label, document, p) for estimate, label in estimates)
    notes = [Note(each.code, each.message, tuple(each.columns)) for each in document.notes]
    if "notes" not in document.model_fields_set:
        notes += remarks.on_relations(populations[0].fit.gaussian, features)
    return Model(
        features,
        populations,
        document.alpha,
        document.cutoff,
        document.positional or not document.features,
        document.group_by or None,
        tuple(notes),
        document.name,
        document.version,
        document.created_at,
    )


def _parsed(text: bytes) -> ModelDocument:
    try:
        return ModelDocument.model_validate_json(text)
    except ValidationError as error:
        problems = error.errors(include_url=False)
    if unknown := [each for each in problems if each["loc"] == ("format",)]:
        raise InvalidModelError(
            f"The model has format {quoted(unknown[0]['input'])}, and this release reads format {FORMAT}. "
            "Upgrade mahalanobis-service to open it."
        )
    first = problems[0]
    if first["type"] == "json_invalid":
        raise UnreadableError(f"The model document is not JSON: {quoted(first['msg'], 120)}. Send one like {_EXAMPLE}.")
    place = quoted(".".join(map(str, first["loc"])) or "its top level")
    raise InvalidModelError(
        f"The model document is wrong at {place}: {first['msg']}. Send an exported model, or one like {_EXAMPLE}."
    )


def _population(estimate: Estimate, label: Label | None, document: ModelDocument, p: int) -> Population:
    gaussian, n, mcd = _gaussian(estimate, p), estimate.n_rows, None
    method = document.method or ("known" if n is None else "classical")
    if raw := estimate.mcd:
        if {len(raw.raw_mean), len(raw.raw_covariance), *map(len, raw.raw_covariance)} != {p}:
            raise InvalidModelError(f"The raw MCD estimates must have {p} features, like the mean. Correct them.")
        share = min(raw.support_size / (n or 1), 1) if raw.support_share is None else raw.support_share
        mcd = McdFacts(raw.search, raw.support_size, share, np.array(raw.raw_mean), np.array(raw.raw_covariance))
    laws, evidence = laws_with(Law.chi2(gaussian.rank), gaussian.rank), None
    if estimate.evidence:
        evidence = Evidence(**estimate.evidence.model_dump())
    if n is not None and method in ("classical", "mcd") and "chi2_corrected" not in estimate.laws:
        if n < gaussian.rank + 2:
            raise InvalidModelError(f"n_rows must be at least {gaussian.rank + 2} for this covariance. Correct it.")
        laws["chi2_corrected"], _, evidence = calibrate(n, gaussian.rank, mcd)
    for cutoff, law in estimate.laws.items():
        laws[cutoff] = _law(law)
    stated = estimate.diagnostics.model_dump() if estimate.diagnostics else {}
    diagnostics = Diagnostics(**stated | {"condition_number": gaussian.condition_number})
    return Population(Fit(method, gaussian, laws, n, evidence, mcd, estimate.shrinkage), diagnostics, label)


def _law(law: LawDocument) -> Law:
    return Law(law.family, law.scale, law.df1, law.df2, tuple((own, true) for own, true in law.knots))


def _gaussian(estimate: Estimate, p: int) -> Gaussian:
    if not (estimate.mean and estimate.covariance):
        raise InvalidModelError(f"A model needs a mean and a covariance. Send one like {_EXAMPLE}.")
    if {len(estimate.mean), len(estimate.covariance), *map(len, estimate.covariance)} != {p}:
        raise InvalidModelError(f"With {p} features, the mean needs {p} numbers and the covariance {p} rows of {p}.")
    covariance = np.array(estimate.covariance)
    if (covariance.diagonal() < 0).any():
        raise InvalidModelError("The covariance has a negative variance on its diagonal. Correct it.")
    spread = np.sqrt(covariance.diagonal())
    # The mean's own rounding is all the spread that a constant has.
    room = np.outer(*[spread + 1e-12 * np.minimum(np.abs(estimate.mean), 1e150)] * 2)
    if (np.abs(covariance - covariance.T) > 1e-8 * room).any():
        raise InvalidModelError("The covariance is not symmetric. Make cell (i, j) equal to cell (j, i).")
    if (np.abs(covariance) > (1 + 1e-6) * room).any():
        raise InvalidModelError(
            "The covariance is impossible: it implies a correlation beyond 1. Check the cells off the diagonal."
        )
    gaussian = Gaussian(np.array(estimate.mean), (covariance + covariance.T) / 2)
    if not gaussian.rank:
        raise InvalidModelError("Nothing varies in this covariance. Give at least one feature a positive variance.")
    return gaussian


def _require_consistent(fit: Fit) -> None:
    gaussian = fit.gaussian
    if gaussian.least_variance < -1e-8:
        raise InvalidModelError(
            "The covariance is impossible: some combination of the features would have a negative variance. "
            "Check its cells, and give them with more digits."
        )
    is_stale = fit.method != "shrinkage" and fit.laws["chi2_corrected"].df1 != gaussian.rank
    if is_stale or (fit.evidence and fit.method != "shrinkage" and fit.evidence.covariance_degrees < gaussian.rank):
        raise InvalidModelError(
            f"The laws and evidence do not suit a covariance of rank {gaussian.rank}. "
            "Leave both out, and they are worked out anew."
        )
