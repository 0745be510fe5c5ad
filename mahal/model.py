"""A model: named features, and a population for all rows or for each group."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar, Self, Unpack

import numpy as np

from mahal import notes as all_notes
from mahal.arrays import Floats
from mahal.columns.choosing import match_features
from mahal.columns.gathering import Features
from mahal.columns.settings import ReadSettings
from mahal.covariance.distances import p_values
from mahal.covariance.nearest import Nearest
from mahal.densities.gaussian import update
from mahal.densities.subspace.density import PcaPopulation
from mahal.document.origin import Origin
from mahal.document.schema import FORMAT, GroupDocument, ModelDocument
from mahal.errors import InvalidModelError, InvalidOptionError, TooLargeError, UnusableDataError, quoted
from mahal.explain.explanations import Explanations
from mahal.keywords import DriftKeywords, ScoreKeywords, TableKeywords, UpdateKeywords
from mahal.limits import (
    MOST_GROUPS,
    TooMuchWorkError,
    require_modest_pool,
    require_modest_size,
    work_of_reading,
    work_of_score,
)
from mahal.monitoring import drift
from mahal.monitoring.drift import Drift
from mahal.notes import Note, warn_of
from mahal.options import Cutoff, DriftOptions, ScoreOptions, TableOptions, UpdateOptions
from mahal.populations.groups import UNGROUPED, Groups, Membership, exact_label, stacked
from mahal.populations.lazy import Deferred, Split
from mahal.populations.population import Population, most_common
from mahal.results import Whitened, write_file
from mahal.scores import Judgement, Matched, Scores
from mahal.tables import LONGEST_NAME, Table, numbered, write_json
from mahal.tables.inputs import Data, Expected, as_scored_table, as_table

if TYPE_CHECKING:
    from mahal.series.stream import Stream


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What is normal for a table's rows. `mahal.fit` and `mahal.load` make one, and it never changes.

    Its methods take any table that `mahal.detect` does, and match columns to the features by name. Their keywords
    are the service's options. A caller that has parsed those already passes them as `options`, and is not warned of
    the notes.

    Attributes
    ----------
    features : tuple of str
        With `positional`, they were numbered for want of names.
    method, alpha, cutoff
        How it was fitted, and how it flags rows unless told otherwise.
    mean, covariance : ndarray
        The estimate of a model without groups. A pooled one has a mean for each, and the covariance that they share.
    origin : Origin
        Its `action`, the `options` of its fit, and the `version` that it came from.
    is_series, time
        Whether it judges rows in time order, and the column that gives that order.
    notes : tuple of Note
    name, version, created_at
        Those of a model that a service has stored.

    Examples
    --------
    >>> import numpy as np, mahal
    >>> baseline = np.random.default_rng(0).normal([170, 70], [10, 8], (500, 2))
    >>> model = mahal.fit(baseline, columns=["height", "weight"])
    >>> model.score({"weight": [72, 150], "height": [175, 160]}).is_outlier
    array([False,  True])
    """

    is_series: ClassVar[bool] = False

    features: tuple[str, ...]
    populations: Sequence[Population]
    alpha: float
    cutoff: Cutoff
    positional: bool = False
    groups: Groups | None = None
    notes: tuple[Note, ...] = ()
    name: str | None = None
    version: int | None = None
    created_at: str | None = None
    read_settings: ReadSettings = field(default_factory=ReadSettings)
    time: str | None = None
    origin: Origin = field(default_factory=lambda: Origin("import"))

    def __repr__(self) -> str:
        grouping = f", by {self.group_by}" if self.groups else ""
        return (
            f"<Model: {self.method} of {len(self.features):,} features{grouping}, alpha {self.alpha:g} ({self.cutoff})>"
        )

    @property
    def method(self) -> str:
        """The one that was used. Groups may differ, and it is then that of the most rows."""
        return most_common(self.populations, lambda each: each.estimate.method)

    @property
    def group_by(self) -> str | None:
        return self.groups.column if self.groups else None

    @property
    def group_columns(self) -> tuple[str, ...]:
        return self.groups.columns if self.groups else ()

    @cached_property
    def has_subspaces(self) -> bool:
        return not self._is_deferred and any(isinstance(each, PcaPopulation) for each in self.populations)

    @cached_property
    def expected(self) -> Expected:
        """For those who read its tables."""
        return Expected(
            self.group_by, self.features, self.read_settings.encoding, self.read_settings.missing, self.time
        )

    @cached_property
    def n_rows(self) -> int | None:
        return sum(each.n_rows or 0 for each in self.populations) or None

    @property
    def mean(self) -> Floats:
        return self.population.mean.copy()

    @property
    def covariance(self) -> Floats:
        return self.population.gaussian.covariance.copy()

    @property
    def population(self) -> Population:
        """The only one."""
        if self.groups:
            raise InvalidOptionError("This model has a covariance for each group. Take one from its document.")
        return self.populations[0]

    def score(
        self,
        data: Data,
        options: ScoreOptions | None = None,
        most_work: float | None = None,
        /,
        **keywords: Unpack[ScoreKeywords],
    ) -> Scores:
        """Flag the rows that are unusual for this model.

        `alpha` and `cutoff` override the model's own. `explain` explains the flagged rows, `top` only the farthest,
        `id` and `keep` name columns to give back, and `rows` chooses the rows of the result's tables and files.
        With `most_work`, in multiplications, a longer score is not begun.
        """
        given = ScoreOptions.either(options, keywords).named_after(data)
        scores = self._scores(self.matched(data, given, most_work), given, most_work)
        if not options:
            warn_of(scores.notes)
        return scores

    def stream(self, state: bytes | None = None) -> "Stream":
        """For a series model: a scorer that remembers the recent rows. `state` is that of an earlier one."""
        raise InvalidOptionError("Only a series model has streams. Fit one with time=COLUMN or series=true.")

    def explain(self, data: Data, /, **keywords: Unpack[TableKeywords]) -> Explanations:
        """Say which features set each row apart, whether or not it is flagged."""
        options = ScoreOptions.of(keywords)
        scores = self.score(data, options)
        warn_of(scores.notes)
        return scores.explain(np.arange(scores.n_rows))

    def whiten(self, data: Data, options: TableOptions | None = None, /, **keywords: Unpack[TableKeywords]) -> Whitened:
        """Rotate the rows to the principal axes and scale them, so that a row's length is its distance.

        A model with constants or exact relations adds a last column, which is 0 for rows that keep them. A pca
        model gives its components, whose squares add up to T², and a last column with the root of Q.
        """
        table = self._table(data, TableOptions.either(options, keywords))
        matched, ranks = self.match(table), [each.rank for each in self.populations]
        names = [f"pc{number + 1}" for number in range(max(ranks))]
        if has_relations := min(ranks) < len(self.features):
            names.append("residual" if self.has_subspaces else "off_relation")

        def padded(number: int, rows: Floats) -> Floats:
            coordinates, off = self.populations[number].whiten(rows)
            if not has_relations:
                return coordinates
            return np.column_stack([coordinates, np.zeros((len(rows), max(ranks) - ranks[number])), off])

        membership = self._membership(table, matched.values)
        data = membership.join(membership.map(padded, matched.values), (len(matched.values), len(names)))
        whitened = Whitened(names, data, matched.notes + membership.notes, table.frame_index)
        if not options:
            warn_of(whitened.notes)
        return whitened

    def update(self, data: Data, options: UpdateOptions | None = None, /, **keywords: Unpack[UpdateKeywords]) -> Self:
        """A new model with these rows folded in. With `half_life`, older rows count for less."""
        given = UpdateOptions.either(options, keywords)
        values, membership, notes = self._batch(self._table(data, given))
        updates = membership.map(
            lambda number, rows: update.update(self.populations[number], rows, self.alpha, given.half_life), values
        )
        populations = tuple(
            updates[at].population if at in updates else each for at, each in enumerate(self.populations)
        )
        notes += (
            *update.lasting(self.notes),
            *self._notes_on(populations),
            *update.on_rows_left_out(updates.values(), notes),
        )
        if not options:
            warn_of(notes)
        return replace(self, populations=populations)._as_update(notes, given)

    def drift(self, data: Data, options: DriftOptions | None = None, /, **keywords: Unpack[DriftKeywords]) -> Drift:
        """Test whether a batch has moved away from this model. With groups, each is tested by itself."""
        given = DriftOptions.either(options, keywords)
        values, membership, notes = self._batch(self._table(data, given))
        tests = membership.map(lambda number, rows: drift.test(self.populations[number], rows), values)
        labels = self.groups.labels if self.groups else None
        n_given = sum(membership.map(lambda _, rows: len(rows), values).values())
        result = Drift.of(tests, labels, self.features, given.alpha or self.alpha, n_given, notes)
        if not options:
            warn_of(result.notes)
        return replace(result, model=self.name, version=self.version)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model document, which `mahal.load`, the command line and the service all take."""
        write_file(path, self.to_json() + b"\n")

    def to_json(self) -> bytes:
        return write_json(self.to_document())

    def to_document(self) -> dict[str, Any]:
        """With arrays and dataclasses for its lists and objects."""
        document: dict[str, Any] = {"format": FORMAT}
        document |= {"name": self.name, "version": self.version, "created_at": self.created_at}
        document |= {"method": self.method, "n_rows": self.n_rows, "alpha": self.alpha, "cutoff": self.cutoff}
        document |= {"group_by": self.group_by, "features": self.features, "positional": self.positional}
        if self.groups and self.groups.several:
            document["group_columns"] = self.groups.several
        return (
            document
            | self._estimates_document()
            | {"reading": self.read_settings.to_document(), "origin": self.origin, "notes": self.notes}
        )

    def _estimates_document(self) -> dict[str, Any]:
        parts = self._population_documents()
        if not self.groups:
            return parts[0]
        groups = [
            {"group": label, "method": each.estimate.method, "cutoff": each.cutoff} | part
            for label, each, part in zip(self.groups.labels, self.populations, parts, strict=True)
        ]
        return {"group_is_optional": self.groups.is_optional, "groups": groups}

    def _population_documents(self) -> list[dict[str, Any]]:
        return [each.to_document(self.features, self.alpha) for each in self.populations]

    @staticmethod
    def from_json(text: bytes) -> "Model":
        """From a document that was stored, and so is known to be sound. Many groups are read as they are needed."""
        if not (split := Split.of(text)) or (head := Model.parse(split.head)).is_series:
            return Model.parse(text)
        assert head.groups
        groups = replace(head.groups, labels=tuple(map(exact_label, split.labels)))
        return replace(head, groups=groups, populations=Deferred(split.texts, partial(_read_group, head.features)))

    @staticmethod
    def parse(text: bytes) -> "Model":
        """From all of a document. Whatever it leaves out is worked out."""
        document = ModelDocument.parse(text)
        parts: list[GroupDocument | ModelDocument] = [*document.groups] if document.groups else [document]
        groups = None
        if document.group_by and document.groups:
            groups = Groups(
                document.group_by,
                tuple(exact_label(each.group) for each in document.groups),
                document.group_is_optional,
                tuple(document.group_columns),
            )
            if len(groups.numbers) < len(parts) or len(parts) > MOST_GROUPS:
                raise InvalidModelError(f"The groups must differ, and be at most {MOST_GROUPS:,}. Remove the surplus.")
        p = len(document.features or parts[0].mean or ())
        if document.pooled:
            require_modest_pool(p, len(parts), document.method != "pca")
            parts = [GroupDocument.model_construct(group="", **dict(document.pooled))]
        kinds = [PcaPopulation if (each.method or document.method) == "pca" else Population for each in parts]
        require_modest_size(p, kinds.count(Population))
        features = tuple(document.features or numbered(p))
        if len({name.strip() for name in features} - {"", *(groups.columns if groups else ())}) < p:
            raise InvalidModelError("Some features have the same name, or none. Give each a name of its own.")
        model = Model(
            features,
            tuple(
                kind.from_document(each, each.method or document.method, each.cutoff or document.cutoff, features)
                for kind, each in zip(kinds, parts, strict=True)
            ),
            document.alpha,
            document.cutoff,
            document.positional or not document.features,
            groups,
            tuple(Note(each.code, each.message, tuple(each.columns)) for each in document.notes),
            document.name,
            document.version,
            document.created_at,
            ReadSettings.from_document(document.reading),
            origin=Origin.from_document(document.origin),
        )
        if document.pooled:
            from mahal.pooled.model import PooledModel  # It is a Model itself.

            return PooledModel.from_document(model, document)
        if document.time or any(each.series for each in parts):
            from mahal.series.model import SeriesModel  # It is a Model itself.

            model = SeriesModel.from_document(model, document, parts)
        if "notes" in document.model_fields_set:
            return model
        return replace(model, notes=model._notes_on(model.populations))

    def checked(self) -> Self:
        """For a document from outside, which may have been written or edited by hand."""
        self.origin.require_valid()
        names = *self.features, *((*self.groups.columns, *self.groups.numbers) if self.groups else ())
        if len(longest := max(names, key=len)) > LONGEST_NAME:
            raise TooLargeError(
                f"The name {quoted(longest)} is over the limit of {LONGEST_NAME:,} characters. Shorten it."
            )
        for population in self.populations:
            population.require_consistent()
            if not self.is_series:
                population.null(population.cutoff, self.alpha)
        return self

    def prepare(self) -> None:
        """Work out now what the first score would otherwise have to. Deferred groups are left unread."""
        if self.groups:
            _ = self.groups.numbers, self.groups.label_array
        if not self._is_deferred:
            self.prepare_groups()

    def prepare_groups(self) -> None:
        for each in self.populations:
            each.prepare()
        if self.groups:
            _ = self._gaussians
        if isinstance(self.populations, Deferred):
            self.populations.is_prepared = True

    @property
    def has_unread_groups(self) -> bool:
        return isinstance(self.populations, Deferred) and not self.populations.is_prepared

    def match(self, table: Table, reserved: tuple[str, ...] = ()) -> Features:
        """The table's values of this model's features."""
        if self.groups and self.has_groups(table):
            reserved = (*reserved, *self.groups.columns)
        table = self.read_settings.applied_to(table)
        matched = match_features(table, self.features, reserved=reserved, positional=self.positional)
        return self.read_settings.without_codes(matched, table)

    def has_groups(self, table: Table) -> bool:
        """Whether the table says which group each row is in."""
        if not self.groups or not (table.named or len(table.names) > len(self.features)):
            return False
        return any(table.find(name) is not None for name in self.groups.columns)

    @property
    def _is_deferred(self) -> bool:
        return isinstance(self.populations, Deferred)

    @cached_property
    def _gaussians(self) -> Nearest:
        return stacked(self.populations)

    def matched(self, data: Data, given: ScoreOptions, most_work: float | None) -> Matched:
        if given.keep:
            data = as_scored_table(data, given, self.expected)
        table = self._table(data, given)
        ids, reserved = (table.labels(given.id), (given.id,)) if given.id else (None, ())
        matched = self.match(table, reserved)
        if most_work is not None and self._work(table, matched.values, given.explain) > most_work:
            raise TooMuchWorkError
        membership = self._membership(table, matched.values, reserved)
        return Matched(table, matched.values, membership, ids, matched.notes + membership.notes)

    def _scores(self, rows: Matched, given: ScoreOptions, most_work: float | None) -> Scores:
        alpha = given.alpha or self.alpha

        def judge(number: int, own: Floats) -> Judgement:
            population = self.populations[number]
            null, distances = population.null(given.cutoff or population.cutoff, alpha), population.measure(own)
            return Judgement(distances, p_values(distances, population.rank, null), null)

        scores = Scores.of(self, rows, rows.membership.map(judge, rows.values), given)
        if (
            most_work
            and given.rows == "flagged"
            and self._work(rows.table, rows.values[scores.outliers], True) > most_work
        ):
            raise TooMuchWorkError
        scores.notes += tuple(all_notes.on_flagged_share(scores.n_outliers, scores.n_rows, alpha))
        return scores

    def _as_update(self, notes: tuple[Note, ...], options: UpdateOptions) -> Self:
        origin = self.origin.then("update", self.version, options.half_life)
        return replace(self, notes=notes, origin=origin, name=None, version=None, created_at=None)

    def _table(self, data: Data, options: TableOptions) -> Table:
        return as_table(data, options, self.expected)

    def _membership(self, table: Table, values: Floats, reserved: tuple[str, ...] = ()) -> Membership:
        """Each row in the group that it names, or when the table has no such column, in the nearest."""
        if not self.groups:
            return UNGROUPED
        if self.has_groups(table):
            own = self.groups.own(table)
            return (
                self.groups.or_nearest(own, self._gaussians, values) if self.groups.is_optional and own.notes else own
            )
        if len(table.names) > len(self.features):
            self.groups.refuse_misnamed_column(table, (*self.features, *reserved))
        return self.groups.nearest(self._gaussians, values)

    def _batch(self, table: Table) -> tuple[Floats, Membership, tuple[Note, ...]]:
        matched = self.match(table)
        membership = self._own_groups(table)  # Never the nearest: that would cut overlapping groups in half.
        return matched.values, membership, matched.notes + membership.notes

    def _own_groups(self, table: Table) -> Membership:
        if self.groups and not self.has_groups(table):
            raise UnusableDataError(
                f"This model has groups, and the table has no column {quoted(self.group_by)}. Add it."
            )
        return self.groups.own(table) if self.groups else UNGROUPED

    def _notes_on(self, populations: Sequence[Population]) -> tuple[Note, ...]:
        own = (each.notes(self.features) for each in populations)
        return tuple(all_notes.across_groups(zip(self.groups.labels if self.groups else [None], own, strict=True)))

    def _work(self, table: Table, values: Floats, explain: bool) -> float:
        is_gap = np.isnan(values)
        most_gaps = int(is_gap.sum(axis=1).max()) if is_gap.any() else 0
        finds_groups = self.groups is not None and (self.groups.is_optional or not self.has_groups(table))
        work = work_of_score(len(values), len(self.features), most_gaps, explain, len(self.populations), finds_groups)
        if self.has_unread_groups:
            n_groups = len(self.populations)
            return work + work_of_reading(len(self.features), n_groups if finds_groups else min(len(values), n_groups))
        return work + finds_groups * len(values) * self._n_with_steps * 100_000

    @cached_property
    def _n_with_steps(self) -> int:
        """Such groups are tried one by one."""
        return sum(bool(each.steps or each.rare or self.has_subspaces) for each in self.populations)


def _read_group(features: tuple[str, ...], text: bytes) -> Population:
    group = GroupDocument.parse(text)
    assert group.cutoff
    return Population.from_document(group, group.method, group.cutoff, features)
