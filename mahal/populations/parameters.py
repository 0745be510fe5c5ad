"""Hold all that a model has learnt. `mahal.Model` adds what can be done with it."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeVar

from mahal import notes as all_notes
from mahal.arrays import Floats
from mahal.columns.choosing import match_features
from mahal.columns.context import Context
from mahal.columns.gathering import Features
from mahal.columns.labels import Labels
from mahal.columns.settings import ReadSettings
from mahal.covariance.nearest import Nearest
from mahal.densities.abilities import Ability
from mahal.densities.population import Population
from mahal.discrete.census import LabelCensus
from mahal.discrete.checks import TextChecks
from mahal.document.origin import Origin
from mahal.errors import InvalidOptionError, UnusableDataError
from mahal.notes import Note
from mahal.options import Cutoff
from mahal.populations.groups import Groups
from mahal.populations.lazy import Populations
from mahal.populations.nearest import nearest_finder
from mahal.populations.pool import Pool
from mahal.tables import Table, TimeSpelling, time_columns
from mahal.tables.inputs import Expected
from mahal.tables.lists import with_items

T = TypeVar("T")
ParametersT = TypeVar("ParametersT", bound="Parameters")
AbilityT = TypeVar("AbilityT", bound=Ability)


class TimeOrder(NamedTuple):
    """The rows are a series, in the order of the times in `column`, or with none in their given order."""

    column: str | None = None
    spelling: TimeSpelling | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Parameters:
    """Named features, and a population for all rows or for each of the `groups`.

    The populations of pooled groups come from the `pool`. Only a series has an `order`.
    """

    features: tuple[str, ...]
    populations: Populations
    alpha: float
    cutoff: Cutoff
    positional: bool = False
    groups: Groups | None = None
    pool: Pool | None = None
    order: TimeOrder | None = None
    read_settings: ReadSettings = field(default_factory=ReadSettings)
    text_checks: TextChecks | None = None
    origin: Origin = field(default_factory=lambda: Origin("import"))
    notes: tuple[Note, ...] = ()
    name: str | None = None
    version: int | None = None
    created_at: str | None = None
    context_columns: Context = field(default_factory=Context)
    label_census: Mapping[str, LabelCensus] = field(default_factory=dict)

    @property
    def method(self) -> str:
        """Return the method that was used. Groups may differ, and it is then that of the most rows."""
        return most_common(self.populations.headings())

    @cached_property
    def categories(self) -> tuple[str, ...]:
        """Return the columns whose labels are checked."""
        return tuple(each.column for each in self.text_checks.densities) if self.text_checks else ()

    @property
    def context(self) -> tuple[str, ...]:
        """Return the columns that say what to expect of the features."""
        return self.context_columns.names

    def level(self, alpha: float) -> float:
        """Return the p-value of a row's numbers below which it is flagged. The labels take the rest of alpha."""
        return self.text_checks.level(alpha) if self.text_checks else alpha

    @property
    def group_by(self) -> str | None:
        return self.groups.column if self.groups else None

    @property
    def group_columns(self) -> tuple[str, ...]:
        return self.groups.columns if self.groups else ()

    @property
    def is_series(self) -> bool:
        return self.order is not None

    @property
    def time(self) -> str | None:
        return self.order.column if self.order else None

    @cached_property
    def n_rows(self) -> int | None:
        return sum(n_rows or 0 for _, n_rows in self.populations.headings()) or None

    @property
    def population(self) -> Population:
        """Return the population of an ungrouped model."""
        if self.pool:
            raise InvalidOptionError("This model has a mean for each group. Take them from `mean`.")
        if self.groups:
            raise InvalidOptionError("This model has a covariance for each group. Take one from its document.")
        return self.populations[0]

    @cached_property
    def column_names(self) -> tuple[str, ...]:
        """Return the names of the columns that its densities add to every result."""
        return tuple(dict.fromkeys(name for each in self.populations.examples for name in each.density.column_names))

    @cached_property
    def most_modes(self) -> int:
        """Return the most clouds that a row is measured from."""
        return max(each.density.n_modes for each in self.populations.examples)

    @cached_property
    def expected(self) -> Expected:
        """Return what a reader should know of the tables that this model will score."""
        settings = self.read_settings
        return Expected(self.group_by, self.features, settings.encoding, settings.missing, self.time)

    @cached_property
    def nearest_finder(self) -> Nearest:
        return nearest_finder(self.populations, self.pool)

    def obstacle(self, ability: type[Ability], population: Population) -> str:
        """Return why one of its populations cannot offer an ability, or "" if it can."""
        return population.density.obstacle(ability)

    def require(self, ability: type[AbilityT], population: Population) -> AbilityT:
        """Return the population's density as one that has the ability. This is the one place that refuses."""
        reason = self.obstacle(ability, population)
        if not reason and isinstance(population.density, ability):
            return population.density
        remedy = ability.remedy
        if self.is_series:
            remedy = "Fit a model without time and series for that."
        elif not population.density.obstacle(ability):
            remedy = "Refit it on all the rows and watch the share of flagged rows, or fit without pooled."
        raise UnusableDataError(f"{ability.refusal.format(reason=reason)} {remedy}")

    def match(self, table: Table, reserved: tuple[str, ...] = ()) -> Features:
        """Return the table's values of the features. The `reserved` columns stand for none of them."""
        reserved = (*reserved, *self.context)
        if self.order:
            reserved = (*reserved, *self.time_columns(table))
        if self.groups and self.has_groups(table):
            reserved = (*reserved, *self.groups.columns)
        table = self.read_settings.applied_to(table)
        if self.read_settings.lists:
            table = with_items(table, self.read_settings.lists, self.features)
        matched = match_features(table, self.features, reserved=reserved, positional=self.positional)
        return self.read_settings.without_codes(matched, table)

    def context_in(self, table: Table) -> Floats | None:
        """Return the table's (n, q) context, if the model has any."""
        return self.context_columns.read(self.read_settings.applied_to(table)) if self.context else None

    def labels_in(self, table: Table) -> dict[str, Labels]:
        """Read those of its columns of labels that the table has."""
        positions = {name: table.find(name) for name in self.categories if table.named}
        missing = *self.read_settings.missing, *table.missing
        read = {name: Labels.of(table.columns[at], missing) for name, at in positions.items() if at is not None}
        return {name: labels for name, labels in read.items() if labels}

    def has_groups(self, table: Table) -> bool:
        """Tell whether the table says which group each row is in."""
        if not self.groups or not self._may_have_labels(table):
            return False
        return any(table.find(name) is not None for name in self.groups.columns)

    def time_columns(self, table: Table) -> list[str]:
        """Return the table's columns that give the rows' times, if it has them."""
        return time_columns(table, self.time) if self.time and self._may_have_labels(table) else []

    def notes_on_populations(self) -> tuple[Note, ...]:
        """Return the populations' own notes, with one of each kind across the groups."""
        if self.pool:
            return tuple(self.pool.shared.notes(self.features))
        labels = self.groups.labels if self.groups else [None]
        own = (each.notes(self.features) for each in self.populations)
        return tuple(all_notes.across_groups(zip(labels, own, strict=True)))

    def _may_have_labels(self, table: Table) -> bool:
        return table.named or len(table.names) > len(self.features)


def most_common(traits: Iterable[tuple[T, int | None]]) -> T:
    """Return the trait that the most training rows have, from each population's trait and number of rows."""
    counts: Counter[T] = Counter()
    for trait, n_rows in traits:
        counts[trait] += n_rows or 1
    return counts.most_common(1)[0][0]
