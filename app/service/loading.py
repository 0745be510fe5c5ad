"""Document → Model. Whatever a document leaves out is worked out, and whatever it states is checked."""

from typing import Any

import numpy as np
from pydantic import ValidationError

from app.errors import InvalidModelError, TooLargeError, UnreadableError, quoted
from app.notes import Note
from app.service import remarks
from app.service.fitting import require_modest_size
from app.service.groups import MOST_GROUPS, exact_label
from app.service.model import Diagnostics, Label, Model, Population, key_of, law_for
from app.service.schemas import FORMAT, Estimate, EvidenceDocument, LawDocument, McdDocument, ModelDocument
from app.stats.arrays import Floats
from app.stats.fit import Evidence, Fit, McdFacts, calibrate, laws_with
from app.stats.gaussian import Gaussian
from app.stats.laws import Law
from app.stats.mcd.ties import Ties
from app.stats.moments import Moments
from app.tables import LONGEST_NAME, numbered

_EXAMPLE = '{"mean": [0, 0], "covariance": [[1, 0], [0, 1]]}'


def import_model(text: bytes) -> Model:
    """A document from outside, which may be hand-written or edited."""
    model = load_model(text)
    names = *model.features, model.group_by or "", *(str(each.label) for each in model.populations)
    if len(longest := max(names, key=len)) > LONGEST_NAME:
        raise TooLargeError(f"The name {quoted(longest)} is over the limit of {LONGEST_NAME:,} characters. Shorten it.")
    for population in model.populations:
        _require_consistent(population.fit)
        law_for(population.fit.laws, model.cutoff, model.alpha)
    return model


def load_model(text: bytes) -> Model:
    document = _parsed(text)
    if bool(document.group_by) != bool(document.groups) or (document.groups and document.mean):
        raise InvalidModelError("A model has either a mean and covariance, or group_by and groups. Send one pair.")
    estimates: list[tuple[Estimate, Label | None]] = [(each, exact_label(each.group)) for each in document.groups or ()]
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
    gaussian, n = _gaussian(estimate, p), estimate.n_rows
    method = document.method or ("known" if n is None else "classical")
    mcd = _mcd_facts(estimate.mcd, n, p) if estimate.mcd else None
    laws, evidence = (
        laws_with(Law.chi2(gaussian.rank), gaussian.rank),
        _evidence(estimate.evidence, p) if estimate.evidence else None,
    )
    if n is not None and method in ("classical", "mcd") and "chi2_corrected" not in estimate.laws:
        if n < gaussian.rank + 2:
            raise InvalidModelError(f"n_rows must be at least {gaussian.rank + 2} for this covariance. Correct it.")
        laws["chi2_corrected"], evidence = calibrate(n, gaussian.rank, mcd).new_rows, Evidence(n, n)
    for cutoff, law in estimate.laws.items():
        laws[cutoff] = _law(law)
    stated = estimate.diagnostics.model_dump() if estimate.diagnostics else {}
    diagnostics = Diagnostics(**stated | {"condition_number": gaussian.condition_number})
    return Population(Fit(method, gaussian, laws, n, evidence, mcd, estimate.shrinkage), diagnostics, label)


def _mcd_facts(raw: McdDocument, n: int | None, p: int) -> McdFacts:
    share = min(raw.support_size / (n or 1), 1) if raw.support_share is None else raw.support_share
    ties = None
    if raw.ties and (k := len(raw.ties.directions)):
        ties = Ties(_array(raw.ties.directions, k, p), _array(raw.ties.low, k), _array(raw.ties.high, k))
    return McdFacts(
        raw.search, raw.support_size, share, _array(raw.raw_mean, p), _array(raw.raw_covariance, p, p), ties
    )


def _evidence(stated: EvidenceDocument, p: int) -> Evidence:
    baseline = None
    if rows := stated.baseline:
        baseline = Moments(rows.weight, rows.squared_weight, _array(rows.mean, p), _array(rows.scatter, p, p))
        if (baseline.scatter.diagonal() < 0).any():
            raise InvalidModelError("The baseline has a negative scatter. Leave `evidence` and `laws` out.")
    return Evidence(stated.weight, stated.effective_rows, stated.gross_share, baseline)


def _array(numbers: list[Any], *shape: int) -> Floats:
    if len(numbers) != shape[0] or (len(shape) > 1 and set(map(len, numbers)) != {shape[1]}):
        raise InvalidModelError(
            "The arrays in `mcd` or `evidence` do not suit the mean. Correct them, or leave both out."
        )
    return np.array(numbers)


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
    if is_stale or (fit.evidence and fit.method != "shrinkage" and fit.evidence.effective_rows < gaussian.rank + 1):
        raise InvalidModelError(
            f"The laws and evidence do not suit a covariance of rank {gaussian.rank}. "
            "Leave both out, and they are worked out anew."
        )
