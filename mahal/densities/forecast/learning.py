"""Fit a monitor to a baseline, leaving out the faults that the baseline holds.

The fit goes in rounds. Each fits the rows that are trusted, and finds faults by their held-out distances.
"""

from typing import NamedTuple

import numpy as np

from mahal.arrays import Floats, Mask
from mahal.cutoffs.distribution import NullDistribution
from mahal.densities.estimator import Sample
from mahal.densities.forecast import faults
from mahal.densities.forecast.autocorrelation import FEWEST_RETURNS
from mahal.densities.forecast.baseline import BaselineFit, without_cycles
from mahal.densities.forecast.calibration import null_distribution
from mahal.densities.forecast.conversion import Conversion
from mahal.densities.forecast.cycles import Cycles
from mahal.densities.forecast.forecast import LAGS
from mahal.densities.forecast.frozen import Freezes, Runs
from mahal.densities.forecast.jumps import Jumps
from mahal.densities.forecast.level_chart import LevelChart
from mahal.densities.forecast.monitor import Monitor
from mahal.densities.forecast.resolution import Precision
from mahal.densities.forecast.routine import Calendar
from mahal.densities.forecast.silence import Silences
from mahal.densities.forecast.spreads import spreads_at
from mahal.densities.forecast.timeline import Clock, Timeline, usual_step
from mahal.errors import Place, TooFewRowsError, UnusableDataError, quoted
from mahal.options import SERIES_ALPHA

# A work budget: the fits, each of which leaves out the faults that the one before found.
ROUNDS = 3
# A smaller share of rows, left out on a wrong guess, is not worth another fit.
NEGLIGIBLE_SHARE = 0.05
# Wandering columns seem to predict one another by chance, the more so the more there are. So what the others leave of
# one must come back to its mean this often, and more often for each. With half of the first, false alarms grow.
PREDICTED_RETURNS, RETURNS_PER_COLUMN = 24, 4


class MonitorFit(NamedTuple):
    """The result of `learn`.

    `null` is the distribution of a normal row's squared distance. `normal_rows`, (m, p), are the trusted rows in time
    order, less their cycles. `n_faulty` counts the rows that were left out as faults or had a wild cell.
    """

    monitor: Monitor
    null: NullDistribution
    normal_rows: Floats
    n_faulty: int


def fewest_rows(p: int) -> int:
    """Return how many rows p features need: four fifths must leave a covariance after a regression on 2 p values."""
    return max(50, 4 * p + 10)


def learn(sample: Sample, clock: Clock | None) -> MonitorFit:
    """Fit a monitor to one machine's rows."""
    rows, _, _, context = sample.rows
    step = usual_step(clock.seconds) if clock else 0.0
    timeline = Timeline.of(clock.seconds, step) if clock else Timeline.consecutive(len(rows))
    readings = np.array(timeline.laid_out(rows.T), order="C")
    wall = timeline.laid_out(clock.wall) if clock and clock.wall is not None else None
    calendar = Calendar(wall, step)
    _require_enough(readings, sample.features)

    silences = Silences.of(timeline.of_rows(np.isnan(readings)))
    freezes = Freezes.of(readings)
    _erase_frozen_runs(readings, freezes)
    context = None if context is None else timeline.laid_out(context.T)
    conversion = Conversion.of(readings, calendar, context, sample.context_labels)
    converted = conversion.apply(readings, context)
    columns = np.array(converted.columns, order="C")
    is_wild = faults.wild_cells(columns, calendar)
    is_wild[converted.meters] |= readings[converted.meters] < converted.bases
    columns[is_wild] = np.nan
    _require_enough(columns, sample.features)

    cycles = None if wall is None else Cycles.found_in(columns, wall, step)
    fit, is_faulty = _fit_without_faults(columns, calendar, cycles)
    has_fault = (is_faulty & fit.has_row) | is_wild.any(axis=0)
    is_normal = fit.has_row & ~is_faulty
    null = null_distribution(fit.distances[is_normal], fit.forecast.rank)
    monitor = Monitor(
        step=step,
        conversion=conversion,
        precision=Precision.of(readings),
        freezes=freezes,
        silences=silences,
        jumps=_jumps(fit, is_normal, wall, null),
        cycles=fit.cycles,
        scaling=fit.scaling,
        forecast=fit.forecast,
        spreads=fit.spreads,
        charts=fit.charts,
        level_charts=_level_charts(columns, calendar, fit, is_normal, null),
    )
    normal_rows = without_cycles(fit.cycles, columns, wall).compress(is_normal, axis=1).T
    return MonitorFit(monitor, null, normal_rows, int(np.count_nonzero(has_fault)))


def _jumps(fit: BaselineFit, is_normal: Mask, wall: Floats | None, null: NullDistribution) -> Jumps:
    """Measure how far the trusted rows move by themselves, beyond what the other folds' cycles predict."""
    offsets = fit.scaling.apply(fit.residuals) - fit.forecast.level[:, None]
    spreads = spreads_at(fit.spreads, np.zeros(offsets.shape[1]) if wall is None else wall, len(offsets))
    return Jumps.of(offsets, is_normal, spreads, fit.forecast.wandering, null.threshold_squared(SERIES_ALPHA) ** 0.5)


def _level_charts(
    columns: Floats, calendar: Calendar, fit: BaselineFit, is_normal: Mask, null: NullDistribution
) -> tuple[LevelChart, ...]:
    """Fit the level charts to the trusted slots of (p, n) columns.

    The steady columns get one as they are, where curves show, and one for what their cycles leave. Those that wander
    get one of their own, in which they are judged only if the others predict them.
    """
    is_wandering = np.isin(np.arange(len(columns)), fit.forecast.wandering)
    trusted = np.where(is_normal, columns, np.nan)
    steady, if_steady = np.flatnonzero(~is_wandering), np.full(len(columns), float(FEWEST_RETURNS))
    charts = [LevelChart.of(trusted, steady, if_steady, calendar, null, with_modes=True)]
    if fit.cycles:
        residuals = np.where(is_normal, fit.residuals, np.nan)
        charts.append(LevelChart.of(residuals, steady, if_steady, calendar, null, without_cycles=True))
    if is_wandering.any():
        if_predicted = np.where(is_wandering, PREDICTED_RETURNS + RETURNS_PER_COLUMN * is_wandering.sum(), np.inf)
        charts.append(LevelChart.of(trusted, np.arange(len(columns)), if_predicted, calendar, null))
    return tuple(filter(None, charts))


def _erase_frozen_runs(columns: Floats, freezes: Freezes) -> None:
    """Set each frozen run in the (p, n) columns to NaN, with the slots that it took to count as frozen."""
    frozen, _ = freezes.found_in(columns, Runs.none(len(columns)))
    for spell in frozen.found:
        columns[spell.sensor, spell.first : spell.slots[-1] + 1] = np.nan


def _fit_without_faults(columns: Floats, calendar: Calendar, cycles: Cycles | None) -> tuple[BaselineFit, Mask]:
    """Fit the (p, n) columns and look for faults in turn. Return the last fit, and the (n,) mask of faulty slots."""
    wall, step = calendar.wall, calendar.step
    is_suspect = calendar.without_routine(faults.suspect_rows(without_cycles(cycles, columns, wall)))
    is_faulty = is_suspect
    for rounds_left in reversed(range(ROUNDS)):
        fit = BaselineFit(columns, wall, step, cycles, is_faulty)
        found = calendar.without_routine(faults.faulty_rows(fit.distances, fit.is_trusted, is_suspect))
        if not found.any() and is_faulty.mean() < NEGLIGIBLE_SHARE:
            return fit, found
        leaves_too_few = np.count_nonzero(fit.has_row & ~found) < fewest_rows(fit.forecast.rank)
        if not rounds_left or leaves_too_few or np.array_equal(found, is_faulty):
            break
        is_faulty = found
    return fit, is_faulty


def _require_enough(columns: Floats, features: tuple[str, ...]) -> None:
    """Raise unless the (p, n) columns have enough rows, one column that varies, and a few values in each."""
    is_present = np.isfinite(columns)
    lowest = np.fmin.reduce(columns, axis=1, initial=np.nan)
    highest = np.fmax.reduce(columns, axis=1, initial=np.nan)
    n = np.count_nonzero(is_present.any(axis=0))
    p = int(np.count_nonzero(lowest < highest))
    if n < fewest_rows(p):
        raise TooFewRowsError(
            f"A series of {p:,} varying features needs at least {fewest_rows(p):,} rows, and this one has {n:,}. "
            "Send a longer stretch, or leave time and series out to judge each row by itself."
        )
    if not p:
        raise UnusableDataError(f"Nothing varies in these {n:,} rows. Send a stretch in which the readings change.")
    counts = is_present.sum(axis=1)
    if counts.min() <= LAGS:
        name = features[counts.argmin()]
        raise TooFewRowsError(
            f"Column {quoted(name)} has under {LAGS + 1} values. Fill it in, or leave it out with exclude.",
            [Place(column=name)],
        )
