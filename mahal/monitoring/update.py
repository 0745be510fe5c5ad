"""Fold new rows into a model, without its old rows."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from mahal import notes as all_notes
from mahal.arrays import Floats
from mahal.densities.abilities import Updatable, Update
from mahal.densities.gaussian.update import forgetting
from mahal.densities.population import Population
from mahal.errors import TooFewRowsError
from mahal.monitoring import pooled
from mahal.monitoring.batches import split_batch
from mahal.notes import Note
from mahal.populations.groups import Membership
from mahal.populations.lazy import Populations
from mahal.populations.parameters import ParametersT
from mahal.populations.pool import Pool
from mahal.tables import Table

# With a larger share of a batch flagged, the process has probably changed.
MOST_FLAGGED_SHARE = 0.25


def update(model: ParametersT, table: Table, half_life: float | None) -> ParametersT:
    """Return a new model with the table's rows folded in, each into its own population."""
    batch, shares, notes = split_batch(model, table, Updatable)
    if model.pool:
        pool, of_pool = pooled.updated(
            model.pool, {at: each.rows.values for at, each in shares.items()}, model.alpha, half_life
        )
        pool = Pool(_with_census(pool.shared, batch.judged, half_life), pool.groups)
        updated = replace(model, pool=pool, populations=Populations(map(pool.population, pool.groups)))
        updates = [of_pool]
    else:
        populations = list(model.populations)
        updates = [density.updated(rows, model.alpha, half_life) for density, rows in shares.values()]
        for (number, share), each in zip(shares.items(), updates, strict=True):
            values = batch.judged[share.rows.positions]
            populations[number] = _with_census(_with_update(populations[number], each, values), values, half_life)
        updated = replace(model, populations=Populations(populations))
    on_rows = tuple(_on_rows_left_out(updates, batch.membership))
    updated = replace(
        _with_labels(updated, table, half_life), origin=model.origin.then("update", model.version, half_life)
    )
    notes += (*all_notes.lasting(model.notes), *updated.notes_on_populations(), *on_rows)
    return replace(updated, notes=notes, name=None, version=None, created_at=None)


def _with_labels(model: ParametersT, table: Table, half_life: float | None) -> ParametersT:
    """Return the model with the table's labels counted in."""
    if not model.text_checks:
        return model
    labels = model.labels_in(table)
    _, fading = forgetting(table.n_rows, half_life)
    batches = model.text_checks.census_of(labels, like=model.label_census)
    census = {
        name: each.with_batch(batches[name], fading) if name in batches else each
        for name, each in model.label_census.items()
    }
    return replace(model, text_checks=model.text_checks.with_rows(labels, table.n_rows), label_census=census)


def _with_census(population: Population, values: Floats, half_life: float | None) -> Population:
    """Return the population with the gaps and modes of (n, p) values counted in."""
    if not population.census:
        return population
    _, fading = forgetting(len(values), half_life)
    return replace(population, census=population.census.with_batch(population.census_of(values), fading))


def _with_update(population: Population, update: Update, values: Floats) -> Population:
    """Return the population with its updated density. `values` are the batch's, in the columns' own units."""
    if update.density is population.density:
        return population
    ranges, magnitudes = population.ranges, population.magnitudes
    if ranges and update.is_ordinary is not None:
        ranges = ranges.including(values, update.is_ordinary)
    if magnitudes and update.is_ordinary is not None:
        magnitudes = magnitudes.including(values[update.is_ordinary])
    n_rows = (population.n_rows or 0) + update.n_taken
    renewed = replace(population, density=update.density, n_rows=n_rows, ranges=ranges, magnitudes=magnitudes)
    return replace(renewed, flagged_share=None, normality_p_value=None)


def _on_rows_left_out(updates: Collection[Update], membership: Membership) -> Iterator[Note]:
    """Say which rows were not folded in. Refuse a batch that has no usable row at all."""
    n_given = sum(each.n_given for each in updates)
    n_complete = sum(each.n_complete for each in updates)
    n_usable = sum(each.n_usable for each in updates)
    n_flagged = n_usable - sum(each.n_taken for each in updates)
    if not n_usable:
        on_groups = "".join(f" {note.message}" for note in membership.notes)
        raise TooFewRowsError(
            f"There is no row to fold in: each has a missing, infinite or fill value. Send complete rows.{on_groups}"
        )
    yield from all_notes.on_unusable_rows(n_given - n_complete, n_complete - n_usable)
    if n_flagged:
        finding = f"{n_flagged:,} of {n_usable:,} rows were flagged, and so not folded in."
        has_jumped = n_flagged > MOST_FLAGGED_SHARE * n_usable
        remedy = "If the process has really changed, refit: updates cannot follow a jump." if has_jumped else ""
        yield Note("flagged_rows", finding, remedy=remedy, n_rows=n_flagged)
