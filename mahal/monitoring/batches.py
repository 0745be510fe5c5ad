"""Hand each population its rows of a batch, for an update or a drift test."""

from typing import Generic, NamedTuple

from mahal.densities.density import Rows
from mahal.errors import listed
from mahal.notes import Note
from mahal.populations.parameters import AbilityT, Parameters
from mahal.scoring.matching import Matched, match_labelled_rows, match_times
from mahal.tables import Table


class Share(NamedTuple, Generic[AbilityT]):
    """A density that has some ability, and its rows of the batch, after its population's steps."""

    density: AbilityT
    rows: Rows


def split_batch(
    model: Parameters, table: Table, ability: type[AbilityT]
) -> tuple[Matched, dict[int, Share[AbilityT]], tuple[Note, ...]]:
    """Return the matched batch, each population's share by its number, and the notes on both.

    A group whose density lacks the ability is passed over, with a note, unless no group of the batch has it.
    """
    examples = model.populations.examples
    if not model.groups or model.pool:
        model.require(ability, examples[0])
    batch = match_labelled_rows(model, table)
    times = match_times(model, batch)
    obstacles = {number: model.obstacle(ability, model.populations[number]) for number in batch.membership.rows}
    able = [number for number, reason in obstacles.items() if not reason]
    shares = {}
    for number in able or obstacles:
        population = model.populations[number]
        rows = batch.rows_of(number, times)
        rows = rows._replace(values=population.transformed(rows.values))
        shares[number] = Share(model.require(ability, population), rows)
    passed_over = [number for number in obstacles if number not in shares]
    if not (model.groups and passed_over):
        return batch, shares, batch.notes
    labels = listed(model.groups.labels[number] for number in passed_over)
    finding = f"The rows of {labels} are left out. {obstacles[passed_over[0]]}."
    note = Note("groups_left_out", finding, model.groups.columns, remedy="Refit with more rows of each such group.")
    return batch, shares, (*batch.notes, note)
