"""From the rows of a wide table to its calibrated subspace."""

from dataclasses import replace
from itertools import compress
from math import ceil

import numpy as np
from scipy import special

from mahal import notes
from mahal.arrays import Floats, Indices, Mask, evenly_spaced
from mahal.covariance.pca import Pca
from mahal.covariance.screening import complete_rows
from mahal.cutoffs import empirical, fitted
from mahal.cutoffs.distribution import NullDistribution, TrainingRows
from mahal.densities.gaussian.fitting import Training
from mahal.densities.subspace.columns import Columns
from mahal.densities.subspace.density import PcaPopulation, estimate_of
from mahal.densities.subspace.logarithms import steps_for
from mahal.densities.subspace.relatives import distinct_rows, first_copies
from mahal.densities.subspace.search import CORE_SHARE, Found, centred_at, search
from mahal.densities.subspace.subspace import Balance
from mahal.errors import InvalidOptionError, TooFewRowsError, UnusableDataError
from mahal.limits import MOST_FEATURES
from mahal.notes import Note
from mahal.options import DEFAULT_ALPHA, Cutoff, FitOptions

# With fewer columns, a small table is not likely to be a few components and noise, and shrinkage serves it better.
FEWEST_FEATURES = 20
# With more, the MCD takes half a minute for 2,000 rows, and its cutoff is too wide to flag any.
MANY_FEATURES = 500
# Fewer rows show no tail, and a fitted one would flag twice alpha.
FEWEST_FITTED = 20
# A row lies past a gap when it is this many times as far as the one before.
GAP = 1.3
# A work budget.
MOST_ROWS = 20_000


def takes_pca(n: int, p: int, options: FitOptions) -> bool:
    """By default, when the rows are too few for the MCD to be of use, or the covariance would be too large."""
    if options.method == "pca" or options.components:
        return True
    has_few_rows = p >= FEWEST_FEATURES and n < 2.5 * p + 2
    is_wide = p > MOST_FEATURES or (n >= Pca.fewest_rows(p) and (p > MANY_FEATURES or has_few_rows))
    return is_wide and options.is_automatic and not options.asks_for_mcd


def train_pca(given: Floats, features: tuple[str, ...], options: FitOptions) -> Training:
    is_complete, has_value = complete_rows(given), np.asarray(np.isfinite(given).any(axis=1))
    # In a wide table most rows may have a gap, and dropping them would leave nothing.
    uses_gaps = options.uses_gaps or (not options.incomplete and 2 * is_complete.sum() < has_value.sum())
    fitted_at = np.flatnonzero(has_value if uses_gaps else is_complete)
    n_fitted = min(len(fitted_at), MOST_ROWS)
    # Copies of one row would fill the search's core, and leave no spread to judge the others by.
    original_of = np.arange(len(given))
    original_of[fitted_at] = fitted_at[first_copies(given[fitted_at])]
    originals, n_copies = np.unique(original_of[fitted_at], return_counts=True)
    is_majority = n_copies > len(fitted_at) / 2
    if len(originals) >= Pca.fewest_rows(len(features)):
        fitted_at = originals
    fitted_at = fitted_at[evenly_spaced(len(fitted_at), MOST_ROWS)] if len(fitted_at) else fitted_at
    rows = given if len(fitted_at) == len(given) else given[fitted_at]
    _require_enough(rows, options.components)
    steps = steps_for(rows, options)
    columns = Columns.of(rows := steps[0].apply(rows) if steps else rows)
    searched, has_wild, found = _searched(rows, columns, options.components)
    if is_majority.any():  # The row that most rows equal is the usual one, wherever it lies among the others.
        majority = given[originals[is_majority]]
        tame = np.where(columns.is_wild(rows), np.nan, rows)[searched]
        found = centred_at(found, (steps[0].apply(majority) if steps else majority)[0], tame)
    subspace, balance, held_out, is_used, _ = found

    cutoff, alpha = options.cutoff or Pca.default_cutoff, options.alpha or DEFAULT_ALPHA
    nulls = _nulls(_with_tail(balance.squares(held_out), is_used, balance), balance, len(subspace.variances), cutoff)
    population = PcaPopulation(
        estimate_of(subspace),
        nulls,
        cutoff,
        steps,
        uses_gaps=uses_gaps,
        n_rows=n_fitted,
        subspace=subspace,
        balance=balance,
    )
    distances = population.judged(held_out)
    if len(searched) < len(given) or has_wild.any():
        own, distances = distances.among(np.flatnonzero(~has_wild)), population.measure(given)
        assert distances.t2_and_q is not None
        distances.squares[at := fitted_at[searched[~has_wild]]], distances.t2_and_q[at] = own.squares, own.t2_and_q
    assert distances.t2_and_q is not None
    distances = distances._replace(squares=distances.squares[original_of], t2_and_q=distances.t2_and_q[original_of])
    is_flagged = distances.squares > population.null(cutoff, alpha).threshold_squared(alpha)
    population = replace(population, flagged_share=float(is_flagged[has_value].mean()))
    all_notes = *_on_rows(given, features, is_complete, has_value, uses_gaps), *population.notes(features)
    if columns.is_fixed.any():
        all_notes += (notes.on_constants(tuple(compress(features, columns.is_fixed))),)
    chosen = () if options.method == "pca" or options.components else (_on_width(population.rank),)
    # No row has a null of its own, since all are held out.
    return Training(population, np.zeros(len(given), bool), distances, nulls, chosen + all_notes, int(is_flagged.sum()))


def _searched(rows: Floats, columns: Columns, n_components: int | None) -> tuple[Indices, Mask, Found]:
    """The rows that take part, which of them have wild cells, and their subspace. Such cells count as gaps."""
    is_wild, searched = columns.is_wild(rows), np.arange(len(rows))
    if is_wild.any():
        searched = np.flatnonzero(2 * is_wild.sum(axis=1) < np.count_nonzero(~np.isnan(rows), axis=1))
        _require_enough(rows := np.where(is_wild, np.nan, rows)[searched], n_components)
    found = search(rows, columns, n_components)
    distinct = distinct_rows(found.split, found.subspace.variances)
    if distinct is not None and len(distinct) >= Pca.fewest_rows(rows.shape[1]):
        searched, found = searched[distinct], search(rows[distinct], columns, n_components)
    return searched, np.asarray(is_wild.any(axis=1))[searched], found


def _with_tail(squares: Floats, is_used: Mask, balance: Balance) -> Floats:
    """Those of the rows that are used, and of the others up to the first gap: the tail of real rows is long."""
    others = np.sort(squares[~is_used])
    deviates = balance.deviates(np.r_[squares[is_used].max(), others])
    tail = others[np.logical_and.accumulate(deviates[1:] < GAP * deviates[:-1])]
    thins_out = len(tail) <= np.count_nonzero(balance.deviates(squares[is_used]) > 1.5)  # A cluster does not.
    return np.r_[squares[is_used], tail] if thins_out else squares[is_used]


def _nulls(squares: Floats, balance: Balance, k: int, cutoff: Cutoff) -> dict[Cutoff, NullDistribution]:
    if (n := len(squares)) >= FEWEST_FITTED:
        null = fitted.calibration(TrainingRows(squares, np.full(n, k), k, 0, squares.take, lambda: squares)).new_rows
    else:  # Either of two deviates that follow Student's t may be the larger.
        tails = np.geomspace(0.5, 1e-15, 50)
        deviates = -special.stdtrit(n - 1, tails / 2) * (1 + 1 / n) ** 0.5
        null = NullDistribution("student", balance.t2_centre**3 + 1, k, 2).interpolated(balance.t2_at(deviates), tails)
    return {"fitted": null, "empirical": empirical.ranked(squares, k)} if cutoff == "empirical" else {"fitted": null}


def _require_enough(rows: Floats, n_components: int | None) -> None:
    n, p = rows.shape
    if n < Pca.fewest_rows(p):
        raise TooFewRowsError(
            f"method=pca needs at least {Pca.fewest_rows(p)} usable rows, and the table has {n}. Send more rows."
        )
    finite = np.where(np.isinf(rows), np.nan, rows) if np.isinf(rows).any() else rows
    if (n_varying := np.count_nonzero(np.fmax.reduce(finite) > np.fmin.reduce(finite))) < 2:
        raise UnusableDataError("method=pca needs at least two features that vary. Send more, or drop the method.")
    if n_components and n_components > (most := min(ceil(CORE_SHARE * n) - 3, int(n_varying) - 1)):
        raise InvalidOptionError(f"These rows and features allow at most {most:,} components. Ask for fewer.")


def _on_width(k: int) -> Note:
    return Note(
        "wide_table",
        f"The table is too wide for a full covariance, so each row is judged within its main components, here {k}, "
        "and by what it leaves off them (method=pca).",
    )


def _on_rows(
    rows: Floats, features: tuple[str, ...], is_complete: Mask, has_value: Mask, uses_gaps: bool
) -> list[Note]:
    if is_complete.all():
        return []
    columns = notes.columns_with_gaps(features, np.count_nonzero(~np.isfinite(rows), axis=0).tolist())
    n_partial = int(np.count_nonzero(has_value & ~is_complete)) if uses_gaps else 0
    left_out = notes.on_unusable_rows(int(np.count_nonzero(~is_complete)) - n_partial, 0, columns, uses_gaps)
    return [*left_out, *([notes.on_partial_rows(n_partial, columns)] if n_partial else [])]
