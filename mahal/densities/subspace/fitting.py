"""Fit a subspace to the rows of a wide table, and set its cutoff by those rows as if each were held out."""

from collections.abc import Iterator
from itertools import compress

import numpy as np
from scipy import special

from mahal import notes
from mahal.arrays import Floats, Indices, Mask, evenly_spaced
from mahal.covariance.screening import complete_rows
from mahal.cutoffs import empirical, fitted
from mahal.cutoffs.distribution import NullDistribution, TrainingRows
from mahal.densities.estimator import Estimator, Sample, Training
from mahal.densities.population import Population
from mahal.densities.subspace.columns import Columns
from mahal.densities.subspace.density import SubspaceDensity
from mahal.densities.subspace.leading_modes import LeadingModes
from mahal.densities.subspace.logarithms import steps_for
from mahal.densities.subspace.relatives import distinct_rows, first_copies, order_by_values
from mahal.densities.subspace.search import SubspaceFit, centred_at, search
from mahal.densities.subspace.start import core_size
from mahal.densities.subspace.subspace import T2QScale
from mahal.errors import InvalidOptionError, TooFewRowsError, UnusableDataError
from mahal.notes import Note
from mahal.options import Cutoff, FitOptions
from mahal.steps.step import Step

FEWEST_ROWS = 8
# Fewer rows show no tail, and a fitted one would flag twice alpha.
FEWEST_FITTED = 20
# A row lies past a gap when it is this many times as far as the one before.
GAP = 1.3
# A work budget.
MOST_ROWS = 20_000


class SubspaceEstimator(Estimator):
    density = SubspaceDensity
    pilot_method = "pca"

    def fit(self, sample: Sample, options: FitOptions) -> Training:
        if sample.source:
            raise InvalidOptionError("method=pca needs its rows in one place. Fit it on a sample of them.")
        return _fit(sample.rows.values, sample.features, options)

    def fewest_rows(self, method: str, p: int) -> int:
        return FEWEST_ROWS

    def is_robust(self, options: FitOptions) -> bool:
        return True

    def logarithms(self, values: Floats, options: FitOptions) -> tuple[Step, ...]:
        return steps_for(values, options)

    def optimism(self, training: Training, values: Floats) -> float:
        """Return how many times as far the fit's rows lie off the components when they are held out."""
        held_out = training.distances.columns["q"]
        own = training.population.measure(values).columns["q"]
        return float(np.sqrt(np.nanmedian((held_out + 1e-300) / (own + 1e-300))))


def _fit(given: Floats, features: tuple[str, ...], options: FitOptions) -> Training:
    """Fit a subspace to (n, p) rows, and give each its distance as a new row."""
    is_complete = complete_rows(given)
    has_value = np.asarray(np.isfinite(given).any(axis=1))
    # In a wide table most rows may have a gap, and dropping them would leave nothing.
    uses_gaps = options.uses_gaps or (not options.incomplete and 2 * is_complete.sum() < has_value.sum())
    usable = np.flatnonzero(has_value if uses_gaps else is_complete)
    _require_count(len(usable))
    # The rows' order decides which are sampled, and which of some replicates stands for them.
    usable = usable[order_by_values(given[usable])]
    original_of = np.arange(len(given))
    original_of[usable] = usable[first_copies(given[usable])]
    n_copies = np.bincount(original_of[usable], minlength=len(given))
    # Copies of one row would fill the search's core, and leave no spread to judge the others by.
    originals = usable[n_copies[usable] > 0]
    fitted_at = originals if len(originals) >= FEWEST_ROWS else usable
    if len(fitted_at) > MOST_ROWS:
        fitted_at = fitted_at[evenly_spaced(len(fitted_at), MOST_ROWS)]
    rows = given[fitted_at]
    _require_enough(rows, options.components)

    steps = steps_for(rows, options)
    majority = given[n_copies > len(usable) / 2]
    for step in steps:
        rows, majority = step.apply(rows), step.apply(majority)
    columns = Columns.of(rows)
    searched, has_wild, subspace_fit = _searched(rows, columns, options.components)
    if len(majority):  # The row that most rows equal is the usual one, wherever it lies among the others.
        subspace_fit = centred_at(subspace_fit, majority[0], np.where(columns.is_wild(rows), np.nan, rows)[searched])

    subspace, t2q_scale, held_out, is_used, projection = subspace_fit
    leading = None
    if options.finds_modes and (
        found := LeadingModes.found_in(projection.scores, held_out.t2, is_used, options.n_modes)
    ):
        leading, in_modes = found
        held_out = held_out._replace(t2=np.maximum(held_out.t2, in_modes))
    cutoff = options.cutoff or "fitted"
    n_rows = min(len(usable), MOST_ROWS)
    nulls = _nulls(
        _with_tail(t2q_scale.squares(held_out), is_used, t2q_scale), t2q_scale, len(subspace.variances), cutoff
    )
    density = SubspaceDensity(
        nulls=nulls, uses_gaps=uses_gaps, subspace=subspace, t2q_scale=t2q_scale, n_rows=n_rows, leading=leading
    ).with_baseline(
        np.where(columns.is_wild(rows), np.nan, rows)[searched] if has_wild.any() else rows[searched], held_out
    )
    population = Population(density, cutoff, steps, n_rows)

    # The rows that the search saw whole keep their held-out distances, and their copies share those.
    distances = population.measure(given)
    numbers = distances.columns.get("mode", original_of)[fitted_at[searched]]
    own = density.combined(held_out, numbers).subset(np.flatnonzero(~has_wild))
    distances = distances.replaced(fitted_at[searched[~has_wild]], own)
    if len(originals) < len(usable):
        distances = distances.replaced(np.arange(len(given)), distances.subset(original_of))

    all_notes = *_on_rows(given, features, is_complete, has_value, uses_gaps), *population.notes(features)
    if columns.is_fixed.any():
        all_notes += (notes.on_constants(tuple(compress(features, columns.is_fixed))),)
    if not (options.method == "pca" or options.components):
        all_notes = _on_width(density.rank), *all_notes
    return Training(population, distances, notes=all_notes, counted=has_value)


def _searched(rows: Floats, columns: Columns, n_components: int | None) -> tuple[Indices, Mask, SubspaceFit]:
    """Return the rows that take part, which of them have wild cells, and their subspace. Such cells count as gaps."""
    is_wild = columns.is_wild(rows)
    searched = np.arange(len(rows))
    if is_wild.any():
        searched = np.flatnonzero(2 * is_wild.sum(axis=1) < np.count_nonzero(~np.isnan(rows), axis=1))
        rows = np.where(is_wild, np.nan, rows)[searched]
        _require_enough(rows, n_components)
    subspace_fit = search(rows, columns, n_components)
    distinct = distinct_rows(subspace_fit.projection, subspace_fit.subspace.variances)
    if distinct is not None and len(distinct) >= FEWEST_ROWS:
        searched = searched[distinct]
        subspace_fit = search(rows[distinct], columns, n_components)
    return searched, np.asarray(is_wild.any(axis=1))[searched], subspace_fit


def _with_tail(squares: Floats, is_used: Mask, t2q_scale: T2QScale) -> Floats:
    """Return the squared distances of the used rows, and of the others up to the first gap, as real tails are long."""
    others = np.sort(squares[~is_used])
    deviates = t2q_scale.deviates(np.r_[squares[is_used].max(), others])
    tail = others[np.logical_and.accumulate(deviates[1:] < GAP * deviates[:-1])]
    thins_out = len(tail) <= np.count_nonzero(t2q_scale.deviates(squares[is_used]) > 1.5)  # A cluster does not.
    return np.r_[squares[is_used], tail] if thins_out else squares[is_used]


def _nulls(squares: Floats, t2q_scale: T2QScale, k: int, cutoff: Cutoff) -> dict[Cutoff, NullDistribution]:
    """Return the null distributions that held-out squared distances give, for k components."""
    n = len(squares)
    if n >= FEWEST_FITTED:
        null = fitted.calibration(TrainingRows(squares, np.full(n, k), k, 0, squares.take, lambda: squares)).new_rows
    else:  # Either of two deviates that follow Student's t may be the larger.
        tails = np.geomspace(0.5, 1e-15, 50)
        deviates = -special.stdtrit(n - 1, tails / 2) * (1 + 1 / n) ** 0.5
        null = NullDistribution("student", t2q_scale.t2_centre**3 + 1, k, 2).interpolated(
            t2q_scale.t2_at(deviates), tails
        )
    return {"fitted": null, "empirical": empirical.ranked(squares, k)} if cutoff == "empirical" else {"fitted": null}


def _require_count(n: int) -> None:
    if n < FEWEST_ROWS:
        raise TooFewRowsError(
            f"method=pca needs at least {FEWEST_ROWS} usable rows, and the table has {n}. Send more rows."
        )


def _require_enough(rows: Floats, n_components: int | None) -> None:
    """Refuse (n, p) rows that are too few or too much alike for a subspace."""
    n = len(rows)
    _require_count(n)
    finite = np.where(np.isinf(rows), np.nan, rows) if np.isinf(rows).any() else rows
    n_varying = int(np.count_nonzero(np.fmax.reduce(finite) > np.fmin.reduce(finite)))
    if n_varying < 2:
        raise UnusableDataError("method=pca needs at least two features that vary. Send more, or drop the method.")
    most = min(core_size(n) - 3, n_varying - 1)
    if n_components and n_components > most:
        raise InvalidOptionError(f"These rows and features allow at most {most:,} components. Ask for fewer.")


def _on_width(k: int) -> Note:
    return Note(
        "wide_table",
        f"The table is too wide for a full covariance, so each row is judged within its main components, here {k}, "
        "and by what it leaves off them (pca).",
    )


def _on_rows(
    rows: Floats, features: tuple[str, ...], is_complete: Mask, has_value: Mask, uses_gaps: bool
) -> Iterator[Note]:
    """Say which rows took no part, and which took part with gaps."""
    if is_complete.all():
        return
    columns = notes.columns_with_gaps(features, np.count_nonzero(~np.isfinite(rows), axis=0).tolist())
    n_partial = int(np.count_nonzero(has_value & ~is_complete)) if uses_gaps else 0
    yield from notes.on_unusable_rows(int(np.count_nonzero(~is_complete)) - n_partial, 0, columns, uses_gaps)
    if n_partial:
        yield notes.on_partial_rows(n_partial, columns)
