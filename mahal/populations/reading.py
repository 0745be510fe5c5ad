"""Read a model's parameters from its document."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec
import numpy as np

from mahal.columns.context import Context
from mahal.columns.settings import ReadSettings
from mahal.densities.density import Density
from mahal.densities.estimator import find_estimator
from mahal.densities.population import Population
from mahal.discrete import stored
from mahal.discrete.census import LabelCensus
from mahal.document.origin import Origin
from mahal.document.schema import GroupDocument, ModelDocument, PopulationDocument
from mahal.errors import InvalidModelError, TooLargeError, quoted
from mahal.limits import MOST_GROUPS, require_modest_pool, require_modest_populations
from mahal.notes import Note
from mahal.options import Cutoff
from mahal.populations.groups import Groups, exact_label
from mahal.populations.lazy import Populations, Unread
from mahal.populations.parameters import Parameters, ParametersT, TimeOrder
from mahal.populations.pool import GroupMean, Pool
from mahal.tables import LONGEST_NAME, TimeSpelling, numbered

# Fewer groups are all read in under a tenth of a second.
FEWEST_LAZY_GROUPS = 500
# A mean that states no number of rows counts as known.
COUNTLESS_ROWS = 10**15


class _Modes(msgspec.Struct):
    modes: list[msgspec.Raw]


class _Components(msgspec.Struct):
    leading: _Modes | None = None


class _GroupHeading(msgspec.Struct):
    group: Any
    method: str | None = None
    n_rows: int | None = None
    mixture: _Modes | None = None
    pca: _Components | None = None

    @property
    def n_modes(self) -> int:
        section = self.pca.leading if self.pca else self.mixture
        return len(section.modes) if section else 1


def read_stored(kind: type[ParametersT], text: bytes) -> ParametersT:
    """Read a document that was stored, and so is known to be sound. Many groups are read as they are needed."""
    fields = msgspec.json.decode(text, type=dict[str, msgspec.Raw])
    parts = msgspec.json.decode(fields.get("groups", b"null"), type=list[msgspec.Raw] | None)
    if not parts or len(parts) < FEWEST_LAZY_GROUPS or "pooled" in fields:
        return read_whole(kind, text)
    model = read_whole(kind, msgspec.json.encode({**fields, "groups": parts[:1]}))
    assert model.groups
    headings = [msgspec.json.decode(each, type=_GroupHeading) for each in parts]
    unread = []
    for heading, part in zip(headings, parts, strict=True):
        method = heading.method or model.method  # Documents of format 1 state one method for all groups.
        read = partial(_read_group, bytes(part), method, model.cutoff, model.features)
        unread.append(Unread(method, heading.n_rows, heading.n_modes, read))
    labels = tuple(exact_label(each.group) for each in headings)
    return replace(model, groups=replace(model.groups, labels=labels), populations=Populations(unread))


def read_whole(kind: type[ParametersT], text: bytes) -> ParametersT:
    """Read all of a document, and work out whatever it leaves out."""
    document = ModelDocument.parse(text)
    groups = _groups(document)
    features = _features(document, groups)
    pool = _pool(document, document.pooled, features) if document.pooled else None
    populations = map(pool.population, pool.groups) if pool else _populations(document, features)
    model = kind(
        features,
        Populations(populations),
        document.alpha,
        document.cutoff,
        document.positional or not document.features,
        groups,
        pool,
        _order(document),
        ReadSettings.from_document(document.reading),
        stored.from_document(document.text_checks, len(features)) if document.text_checks else None,
        Origin.from_document(document.origin),
        tuple(Note(each.code, each.message, tuple(each.columns)) for each in document.notes),
        document.name,
        document.version,
        document.created_at,
        Context(tuple(document.context), document.context_labels),
        {name: LabelCensus.from_document(each) for name, each in document.label_census.items()},
    )
    return model if "notes" in document.model_fields_set else replace(model, notes=model.notes_on_populations())


def require_sound(model: Parameters) -> None:
    """Raise unless a model from outside, whose document may have been edited by hand, can score."""
    model.origin.require_valid()
    names = *model.features, *model.context, *((*model.groups.columns, *model.groups.numbers) if model.groups else ())
    longest = max(names, key=len)
    if len(longest) > LONGEST_NAME:
        raise TooLargeError(f"The name {quoted(longest)} is over the limit of {LONGEST_NAME:,} characters. Shorten it.")
    for population in [model.pool.shared] if model.pool else model.populations:
        population.density.require_consistent()
        population.null(model.alpha)


def _groups(document: ModelDocument) -> Groups | None:
    if not (document.group_by and document.groups):
        return None
    labels = tuple(exact_label(each.group) for each in document.groups)
    groups = Groups(document.group_by, labels, document.group_is_optional, tuple(document.group_columns))
    if len(groups.numbers) < len(labels) or len(labels) > MOST_GROUPS:
        raise InvalidModelError(f"The groups must differ, and be at most {MOST_GROUPS:,}. Remove the surplus.")
    return groups


def _features(document: ModelDocument, groups: Groups | None) -> tuple[str, ...]:
    first_mean = document.groups[0].mean if document.groups else document.mean
    features = tuple(document.features or numbered(len(first_mean or ())))
    taken = {"", *(groups.columns if groups else ())}
    if len({name.strip() for name in features} - taken) < len(features):
        raise InvalidModelError("Some features have the same name, or none. Give each a name of its own.")
    return features


def _order(document: ModelDocument) -> TimeOrder | None:
    if document.time:
        return TimeOrder(document.time.column, TimeSpelling(**document.time.model_dump(exclude={"column"})))
    return TimeOrder() if document.series or any(each.series for each in document.groups or ()) else None


def _populations(document: ModelDocument, features: tuple[str, ...]) -> list[Population]:
    """Read the population of an ungrouped model, or those of separate groups."""
    parts: Sequence[GroupDocument | ModelDocument] = document.groups or [document]
    is_series = _order(document) is not None
    methods = [_method(each, each.method or document.method) for each in parts]
    kinds = [_density_class(part, method, is_series) for part, method in zip(parts, methods, strict=True)]
    require_modest_populations(len(features), [each.n_covariances for each in kinds])
    return [
        _population(part, kind, method, part.cutoff or document.cutoff, features)
        for part, kind, method in zip(parts, kinds, methods, strict=True)
    ]


def _pool(document: ModelDocument, shared: PopulationDocument, features: tuple[str, ...]) -> Pool:
    p, parts = len(features), document.groups or ()
    method = _method(shared, document.method)
    kind = _density_class(shared, method, is_series=False)
    require_modest_pool(p, len(parts), bool(kind.n_covariances))
    groups = []
    for each in parts:
        if len(each.mean or ()) != p or max(each.lacking, default=0) >= p or each.covariance:
            raise InvalidModelError(
                f"The pooled group {quoted(each.group)} needs a mean of {p} numbers, and no covariance. Correct it."
            )
        mean = np.array(each.mean)
        mean[each.lacking] = np.nan
        groups.append(GroupMean(mean, each.mean_rows or each.n_rows or COUNTLESS_ROWS, each.n_rows or 0))
    return Pool(_population(shared, kind, method, document.cutoff, features), tuple(groups))


def _read_group(text: bytes, method: str, usual_cutoff: Cutoff, features: tuple[str, ...]) -> Population:
    part = GroupDocument.parse(text)
    kind = _density_class(part, method, part.series is not None)
    return _population(part, kind, method, part.cutoff or usual_cutoff, features)


def _method(part: PopulationDocument, stated: str | None) -> str:
    return stated or ("known" if part.n_rows is None else "classical")


def _density_class(part: PopulationDocument, method: str, is_series: bool) -> type[Density]:
    return find_estimator("forecast" if is_series else "mixture" if part.mixture else method).density


def _population(
    part: PopulationDocument, kind: type[Density], method: str, cutoff: Cutoff, features: tuple[str, ...]
) -> Population:
    return Population.from_document(part, kind.from_document(part, method, features), cutoff, features)
