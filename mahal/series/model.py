"""A model of rows in time order."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property, partial
from hashlib import blake2b
from typing import Any, NamedTuple, Self, Unpack

import numpy as np

from mahal import notes as all_notes
from mahal.arrays import Floats, Indices
from mahal.columns.gathering import Features
from mahal.covariance.distances import RowDistances
from mahal.covariance.screening import complete_rows
from mahal.cutoffs import empirical
from mahal.cutoffs.distribution import GROSS
from mahal.densities.forecast import stored
from mahal.densities.forecast.charts import LONG
from mahal.densities.forecast.forecast import LAGS
from mahal.densities.forecast.learning import fewest_rows
from mahal.densities.forecast.monitor import Monitor
from mahal.densities.forecast.timeline import Clock, in_order, usual_step
from mahal.densities.forecast.trace import Trace
from mahal.densities.gaussian import update
from mahal.document.schema import ModelDocument, PopulationDocument
from mahal.errors import InvalidModelError, InvalidOptionError, TooFewRowsError, UnusableDataError, counted, quoted
from mahal.keywords import TableKeywords, UpdateKeywords
from mahal.limits import SERIES_COVARIANCES, require_modest_size
from mahal.model import Model
from mahal.notes import Note, warn_of
from mahal.options import ScoreOptions, TableOptions, UpdateOptions
from mahal.populations.groups import Membership
from mahal.populations.population import Population
from mahal.results import Whitened
from mahal.scores import Judgement, Matched, Scores
from mahal.series.episodes import Episodes, Watched
from mahal.series.machine import Machine, Segment
from mahal.series.stream import Stream
from mahal.tables import Table, Times, TimeSpelling, read_times, time_columns
from mahal.tables.inputs import Data

_NO_PAST = Note(
    "no_past",
    "With no earlier rows to forecast from, only far values are flagged. To score rows as they come, use a stream.",
)
_CLOCK_WENT_BACK = Note(
    "clock_went_back",
    "These rows are older than the stream's latest, and it now goes on from them. If that is unexpected, "
    "check the logger's clock.",
)


class Followed(NamedTuple):
    """A batch's scores, its part of each machine that it had rows of, and what a stream then knows of those."""

    scores: Scores
    machines: Mapping[int, Watched]
    after: Mapping[int, Machine]


@dataclass(frozen=True, eq=False, repr=False)
class SeriesModel(Model):
    """Each population has a monitor, which judges its rows under the empirical cutoff.

    A population's own estimate is that of the rows without their cycles, and serves drift tests and distances.
    """

    is_series = True

    monitors: tuple[Monitor, ...] = ()
    spelling: TimeSpelling | None = None

    def __repr__(self) -> str:
        grouping = f", by {self.group_by}" if self.groups else ""
        return f"<Model: series of {len(self.features):,} features{grouping}, alpha {self.alpha:g}>"

    @cached_property
    def digest(self) -> str:
        """Return a hash of what was learnt, by which a stream tells one version from another."""
        digest = blake2b(np.float64(self.alpha).tobytes(), digest_size=8)
        for each in self.monitors:
            digest.update(each.scaling.centre.tobytes() + each.forecast.moments.mean.tobytes())
        return digest.hexdigest()

    def stream(self, state: bytes | None = None) -> Stream:
        return Stream(self, state)

    def whiten(self, data: Data, options: TableOptions | None = None, /, **keywords: Unpack[TableKeywords]) -> Whitened:
        raise UnusableDataError(
            "A series model cannot whiten, as a row's distance depends on the rows before it. "
            "Fit a model without time and series for that."
        )

    def update(self, data: Data, options: UpdateOptions | None = None, /, **keywords: Unpack[UpdateKeywords]) -> Self:
        given = UpdateOptions.either(options, keywords)
        rows = self.matched(data, ScoreOptions(**given.model_dump(include=set(TableOptions.model_fields))), None)
        populations, monitors, n_taken = list(self.populations), list(self.monitors), 0
        scores, machines, _ = self.followed(rows, ScoreOptions())
        for number, machine in machines.items():
            populations[number], monitors[number], count = self._updated(number, machine, given.half_life)
            n_taken += count
        if not (n_scored := int(scores.is_scored.sum())):
            raise TooFewRowsError(
                "There is no row to fold in: each lacks its time, its group or all values. Send some."
            )
        changed = replace(self, populations=tuple(populations), monitors=tuple(monitors))
        notes = *rows.notes, *update.lasting(self.notes), *changed._notes_on(changed.populations)
        notes += tuple(update.on_flagged_rows(n_scored - n_taken, n_scored))
        if not options:
            warn_of(notes)
        return changed._as_update(notes, given)

    def followed(
        self,
        rows: Matched,
        given: ScoreOptions,
        before: Mapping[int, Machine] | None = None,
        first_row: int = 0,
        times: Times | None = None,
        is_training: bool = False,
    ) -> Followed:
        """`before` is what a stream knows of the machines, and `first_row` how many rows it has had."""
        if given.cutoff not in (None, "empirical"):
            raise InvalidOptionError(f"A series model has only the empirical cutoff. Drop cutoff={given.cutoff}.")
        latest = max((each.current.recent.latest for each in (before or {}).values()), default=np.nan)
        times, alpha = times or self._times(rows.table, latest), given.alpha or self.alpha
        judgements, machines, notes, n_late = {}, {}, list(rows.notes), 0
        after, has_gone_back = {}, False
        for number, own in rows.membership.rows.items():
            monitor, null = self.monitors[number], self.populations[number].nulls["empirical"]
            values, positions = rows.values[own], np.arange(len(rows.values))[own]
            clock = Clock.of(times, own)
            machine = (before or {}).get(number) or Machine.none(len(self.features))
            known = machine.continued_by(clock, monitor.step)
            has_gone_back |= machine.is_ahead_of(known)
            traces = [Trace.of(monitor, values, clock, known.recent)]
            squares = traces[0].squares
            if clock and (is_late := known.recent.is_late(values, clock)).any():
                # They are judged among themselves, so that the stream's own order stays.
                traces.append(Trace.of(monitor, values, clock.only(is_late)))
                squares, n_late = np.fmax(squares, traces[1].squares), n_late + int(is_late.sum())
            p_values, no_rows = null.p_values(squares), positions[:0]
            distances = RowDistances(squares, no_rows, no_rows, _count_gappy(values))
            judgements[number] = Judgement(distances, p_values, null, partial(_explained, traces, positions))
            machines[number] = Watched(
                traces[0],
                positions,
                p_values,
                alpha,
                null.threshold_squared(alpha) ** 0.5,
                self.features,
                rows.values,
                times,
                self.groups.labels[number] if self.groups else None,
                first_row,
                known.episodes,
            )
            if before is None:
                continue
            if len(traces) > 1 and not traces[0].timeline.length:
                after[number] = machine.with_late_rows(traces[1].after)
            else:
                after[number] = machine.advanced(known, Segment(traces[0].after, machines[number].unfinished()))
        if has_gone_back:
            notes.append(_CLOCK_WENT_BACK)
        notes += self._on_times(times, rows.membership, n_late)
        if before is None and 0 < len(rows.values) <= LAGS:
            notes.append(_NO_PAST)
        scores = Scores.of(self, rows._replace(notes=tuple(notes)), judgements, given, is_training)
        scores.episodes, scores.times = Episodes(list(machines.values())), times
        return Followed(scores, machines, after)

    def match(self, table: Table, reserved: tuple[str, ...] = ()) -> Features:
        return super().match(table, (*reserved, *self.time_columns(table)))

    def prepare(self) -> None:
        for each in self.monitors:
            _ = each.forecast.weights, each.forecast.window.precision, each.charts.axes

    def to_document(self) -> dict[str, Any]:
        return super().to_document() | {"time": self.spelling and {"column": self.time, **asdict(self.spelling)}}

    @classmethod
    def from_document(cls, plain: Model, document: ModelDocument, parts: Sequence[PopulationDocument]) -> Self:
        p = len(plain.features)
        require_modest_size(p, len(parts), SERIES_COVARIANCES)
        monitors = tuple(stored.from_document(each.series, plain.features) for each in parts if each.series)
        if len(monitors) < len(parts) or any(
            each.cutoff != "empirical" or "empirical" not in each.nulls or not each.sample_size
            for each in plain.populations
        ):
            raise InvalidModelError(
                "A series model needs its `series`, `evidence` and empirical cutoff. Export it again."
            )
        spelling = TimeSpelling(**document.time.model_dump(exclude={"column"})) if document.time else None
        shared: dict[str, Any] = {each.name: getattr(plain, each.name) for each in fields(plain)}
        shared["time"] = document.time.column if document.time else None
        return cls(**shared, monitors=monitors, spelling=spelling)

    def _population_documents(self) -> list[dict[str, Any]]:
        own = zip(super()._population_documents(), self.monitors, strict=True)
        return [part | {"series": stored.to_document(monitor, self.features)} for part, monitor in own]

    def _scores(self, rows: Matched, given: ScoreOptions, most_work: float | None) -> Scores:
        return self.followed(rows, given).scores

    def _work(self, table: Table, values: Floats, explain: bool) -> float:
        """A window has three rows' gaps. Each machine's first rows lack a past, and gaps in time add slots."""
        n_machines, p = min(len(values), len(self.monitors)), len(self.features)
        of_rows = (LAGS + 1) ** (3 if np.isnan(values).any() else 1) * super()._work(table, values, explain)
        return of_rows * (LAGS + 1 if self.time else 1) + n_machines * (p**3 + 1e6)

    def _membership(self, table: Table, values: Floats, reserved: tuple[str, ...] = ()) -> Membership:
        return self._own_groups(table)

    def _batch(self, table: Table) -> tuple[Floats, Membership, tuple[Note, ...]]:
        """In time order, and without the cycles."""
        values, membership, notes = super()._batch(table)
        if not (times := self._times(table)):
            return values, membership, notes
        values, ordered = values.copy(), {}
        for number, own in membership.rows.items():
            values[own] = self.monitors[number].steady(values[own].T, times.local[own]).T
            ordered[number] = np.arange(len(values))[own][in_order(times.seconds[own])]
        return values, Membership(ordered), notes

    def _notes_on(self, populations: Sequence[Population]) -> tuple[Note, ...]:
        own = (each.notes(self.features) for each in self.monitors)
        return tuple(all_notes.across_groups(zip(self.groups.labels if self.groups else [None], own, strict=True)))

    def time_columns(self, table: Table) -> list[str]:
        has_room = table.named or len(table.names) > len(self.features)
        return time_columns(table, self.time) if self.time and has_room else []

    def _times(self, table: Table, latest: float = np.nan) -> Times | None:
        if self.time and self.time_columns(table):
            return read_times(table, self.time, self.spelling, after=None if np.isnan(latest) else latest)
        if table.n_rows and any(each.cycles for each in self.monitors):
            raise UnusableDataError(
                f"This model follows the time of day or week, and the table has no column {quoted(self.time)}. Add it."
            )
        return None

    def _on_times(self, times: Times | None, membership: Membership, n_late: int) -> Iterator[Note]:
        column = (self.time,) if self.time else ()
        if times is None:
            if self.time:
                yield Note(
                    "no_times", f"There is no column {quoted(self.time)}, so the rows count as evenly spaced.", column
                )
        elif n_untimed := int(np.isnan(times.seconds).sum()):
            yield Note("untimed_rows", f"{counted(n_untimed, 'row')} had no time, and got no score.", column)
        if n_late:
            yield Note(
                "late_rows",
                f"The stream was already past {counted(n_late, 'row')}. Those are scored, but join no episode. "
                "If the next batch follows them, the stream goes on from there.",
            )
        number, own = next(iter(membership.rows.items()), (0, slice(0)))
        if times and len(seconds := times.seconds[own][:1000]) > 20:
            step, own_step = self.monitors[number].step, usual_step(seconds)
            if not step / 2 <= own_step <= step * 2 and (np.diff(seconds) >= 0).all():
                message = f"These rows come every {own_step:g} seconds, and the baseline's every {step:g}."
                yield Note("other_spacing", f"{message} Refit on rows that are spaced like these.", column)

    def _updated(self, number: int, machine: Watched, half_life: float | None) -> tuple[Population, Monitor, int]:
        """With all rows but the gross outliers, and how many those are."""
        population, monitor, trace = self.populations[number], self.monitors[number], machine.trace
        is_taken = trace.timeline.laid_out(machine.p_values) > GROSS
        if not (n := int(is_taken.sum())):
            return population, monitor, 0
        weights = None if half_life is None else 0.5 ** (np.arange(n)[::-1] / half_life)
        fading = 1 if half_life is None else 0.5 ** (n / half_life)
        # A batch's first rows lie nearer for want of a past, so they would lower the cutoff.
        settled = trace.distances[LONG:][is_taken[LONG:]] ** 2
        share, weight = len(settled) / n, monitor.forecast.moments.weight
        own_weights = None if weights is None else weights[n - len(settled) :]
        null = empirical.with_rows(population.nulls["empirical"], weight * fading**share, settled, own_weights)
        monitor = trace.learnt(is_taken, weights, fading)
        if (size := monitor.forecast.moments.effective_rows) < (needed := fewest_rows(monitor.forecast.rank) // 2):
            raise InvalidOptionError(
                f"The updated model would rest on {size:.0f} effective rows, and it needs {needed}. "
                "Use a longer half_life."
            )
        plain = replace(
            population, nulls={name: each for name, each in population.nulls.items() if name != "empirical"}
        )
        steady = monitor.steady(trace.columns[:, is_taken], trace.wall[is_taken]).T
        plain = update.update(plain, steady, self.alpha, half_life).population
        return replace(plain, nulls={**plain.nulls, "empirical": null}), monitor, n


def _count_gappy(values: Floats) -> int:
    return int(np.isnan(values[~complete_rows(values)]).any(axis=1).sum())


def _explained(traces: Sequence[Trace], positions: Indices, rows: Indices, values: Floats) -> Floats:
    """`positions` are those of the traces' rows in the table."""
    parts = np.full((len(rows), 5, values.shape[1]), np.nan)
    for trace in traces:
        slots = trace.timeline.by_row(np.arange(trace.timeline.length, dtype=float), len(positions))[
            positions.searchsorted(rows)
        ]
        has_slot = ~np.isnan(slots)
        parts[has_slot] = trace.explain(slots[has_slot].astype(np.intp), values[has_slot])
    return parts
