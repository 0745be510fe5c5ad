"""Judge a batch of rows in time order, each machine going on from what a stream knows of it."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, Generic, NamedTuple

import numpy as np

from mahal.arrays import Indices
from mahal.densities.density import Cells
from mahal.densities.forecast.bands import bands
from mahal.densities.forecast.density import ForecastDensity, traced_cells, traced_distances
from mahal.densities.forecast.forecast import LAGS
from mahal.densities.forecast.monitor import Monitor
from mahal.densities.forecast.timeline import Clock, usual_step
from mahal.densities.forecast.trace import Trace
from mahal.errors import counted, quoted
from mahal.explain.scored_rows import Judgement
from mahal.notes import Note
from mahal.options import ScoreOptions
from mahal.populations.parameters import Parameters, ParametersT
from mahal.scores import Scores
from mahal.scoring.judging import assemble
from mahal.scoring.matching import Matched, match_times
from mahal.series.episodes import Episodes, MachineResult
from mahal.series.machine import Machine, Segment
from mahal.tables import Times

# The spacing of a batch is judged by up to this many of its first rows, if it has more than the fewest.
FEWEST_SPACED_ROWS, MOST_SPACED_ROWS = 20, 1000

_NO_PAST = Note(
    "no_past",
    "With no earlier rows to forecast from, only far values are flagged.",
    remedy="To score rows as they come, use a stream.",
)
_CLOCK_WENT_BACK = Note(
    "clock_went_back",
    "These rows are older than the stream's latest, and it now goes on from them. If that is unexpected, "
    "check the logger's clock.",
)
_REPEATED = Note("repeated_batch", "This batch equals the last, so it has the same answer and is not counted again.")


class Past(NamedTuple):
    """What a stream knows before a batch: its `machines` by their populations' numbers, and its count of rows.

    With `is_repeat`, it has scored this very batch from here before.
    """

    machines: Mapping[int, Machine]
    n_rows: int
    is_repeat: bool = False


class ScoredBatch(NamedTuple, Generic[ParametersT]):
    """A batch's scores, and what a stream then knows of the machines that it had rows of."""

    scores: Scores[ParametersT]
    machines: Mapping[int, Machine]


class _MachineResult(NamedTuple):
    judgement: Judgement
    watched: MachineResult
    after: Machine | None
    n_late: int
    has_gone_back: bool


def monitor_of(model: Parameters, number: int) -> Monitor:
    """Return what a series model knows of the machine with this number."""
    density = model.populations[number].density
    assert isinstance(density, ForecastDensity)
    return density.monitor


def score_batch(
    model: ParametersT,
    rows: Matched,
    options: ScoreOptions,
    past: Past | None = None,
    *,
    training_times: Times | None = None,
    is_training: bool = False,
) -> ScoredBatch[ParametersT]:
    """Score a batch, which follows a stream's `past` if it has one. A fit hands on the times that it has read."""
    latest = max((each.current.recent.latest for each in past.machines.values()), default=np.nan) if past else np.nan
    times = training_times or match_times(model, rows, latest)
    results = {number: _judge_machine(model, number, rows, times, options, past) for number in rows.membership.rows}

    notes = list(rows.notes)
    if any(each.has_gone_back for each in results.values()):
        notes.append(_CLOCK_WENT_BACK)
    notes += _on_times(model, times, rows, sum(each.n_late for each in results.values()))
    notes += _on_rounding([each.watched.trace for each in results.values()])
    if not past and 0 < len(rows.values) <= LAGS:
        notes.append(_NO_PAST)
    is_repeat = bool(past and past.is_repeat)
    if is_repeat:
        notes.append(_REPEATED)
    sections: dict[str, Any] = {"episodes": Episodes([each.watched for each in results.values()])}
    if past:
        sections["stream_row"] = past.n_rows
    scores = assemble(
        model,
        rows._replace(notes=tuple(notes)),
        {number: each.judgement for number, each in results.items()},
        options,
        is_training=is_training,
        sections=sections,
        times=times,
        is_repeat=is_repeat,
    )
    return ScoredBatch(scores, {number: each.after for number, each in results.items() if each.after})


def _judge_machine(
    model: Parameters, number: int, rows: Matched, times: Times | None, options: ScoreOptions, past: Past | None
) -> _MachineResult:
    alpha = options.alpha or model.alpha
    null = model.populations[number].null(alpha, options.cutoff)
    monitor = monitor_of(model, number)
    values, own, _, context = rows.rows_of(number, times)
    positions = np.arange(len(rows.values))[own]
    clock = Clock.of(times, own)
    machine = (past and past.machines.get(number)) or Machine.none(len(model.features))
    segment = machine.continued_by(clock, monitor.step)

    traces = [Trace.of(monitor, values, clock, context, segment.recent)]
    is_late = segment.recent.is_late(values, clock) if clock else np.zeros(0, bool)
    n_late = int(np.count_nonzero(is_late))
    if clock and n_late:  # They are judged among themselves, so that the stream's own order stays.
        traces.append(Trace.of(monitor, values, clock.only(is_late), context))
    distances = traced_distances(traces, values)
    p_values = null.p_values(distances.squares)
    judgement = Judgement(distances, p_values, null, partial(_cells, traces, positions), partial(bands, traces[0]))
    watched = MachineResult(
        traces[0],
        positions,
        p_values,
        alpha,
        null,
        model.features,
        rows.values,
        times,
        model.groups.labels[number] if model.groups else None,
        past.n_rows if past else 0,
        segment.episodes,
        segment.beginnings,
    )
    if not past:
        after = None
    elif n_late and not traces[0].timeline.length:
        after = machine.with_late_rows(traces[1].after)
    else:
        ending = Segment(traces[0].after, watched.unfinished(), watched.last_beginnings)
        after = machine.advanced(segment, ending)
    return _MachineResult(judgement, watched, after, n_late, machine.is_ahead_of(segment))


def _cells(traces: list[Trace], positions: Indices, rows: Indices) -> Cells:
    """Explain the table's `rows`, which are among the traced ones at `positions`."""
    return traced_cells(traces, positions.searchsorted(rows))


def _on_rounding(traces: list[Trace]) -> Iterator[Note]:
    """Say how many rows have fewer decimals than the baseline's."""
    steps = [each.view.steps[each.timeline.slots] for each in traces if each.view.steps.any()]
    n_rows = sum(int(np.count_nonzero(each)) for each in steps)
    if n_rows:
        coarsest = max(each.max() for each in steps)
        yield Note(
            "coarser_rounding",
            f"The values of {counted(n_rows, 'row')} are rounded to steps of up to {coarsest:g}, and the baseline's "
            "were finer. That is allowed for, so faults of a few such steps are not seen.",
            remedy="Export more decimals to see those.",
            n_rows=n_rows,
        )


def _on_times(model: Parameters, times: Times | None, rows: Matched, n_late: int) -> Iterator[Note]:
    """Say which rows had no time or came late, and whether they are spaced otherwise than the baseline's."""
    if not model.time:
        return
    column = (model.time,)
    if times is None:
        yield Note("no_times", f"There is no column {quoted(model.time)}, so the rows count as evenly spaced.", column)
        return
    n_untimed = int(np.isnan(times.seconds).sum())
    if n_untimed:
        finding = f"{counted(n_untimed, 'row')} had no time, and got no score."
        yield Note("untimed_rows", finding, column, n_rows=n_untimed)
    if n_late:
        yield Note(
            "late_rows",
            f"The stream was already past {counted(n_late, 'row')}. Those are scored, but join no episode. "
            "If the next batch follows them, the stream goes on from there.",
            n_rows=n_late,
        )
    number, own = next(iter(rows.membership.rows.items()), (0, slice(0)))
    seconds = times.seconds[own][:MOST_SPACED_ROWS]
    if len(seconds) > FEWEST_SPACED_ROWS:
        step, own_step = monitor_of(model, number).step, usual_step(seconds)
        if not step / 2 <= own_step <= step * 2 and (np.diff(seconds) >= 0).all():
            finding = f"These rows come every {own_step:g} seconds, and the baseline's every {step:g}."
            yield Note("other_spacing", finding, column, remedy="Refit on rows that are spaced like these.")
