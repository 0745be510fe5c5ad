"""Keep a stream's state, with a branch for each version of the model that is in use.

Versions with the same features hand one branch on, and have one each only while they are sent the same batches.
A version with other features gets its own, so that trying it changes nothing for the others.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import orjson

from mahal.errors import UnreadableError
from mahal.populations.parameters import Parameters
from mahal.series import migrations
from mahal.series.machine import Machine
from mahal.series.tracking import Episode, worst_open
from mahal.tables import write_json

FORMAT = 3
# A branch is dropped once the stream has had this many batches without it.
MOST_IDLE_BATCHES = 1000


class Batch(NamedTuple):
    """The marks by which a repeated batch is recognised. `last_row` also serves versions with other features."""

    fingerprint: str
    n_rows: int
    last_row: list[float]


@dataclass(frozen=True)
class Branch:
    """The stream as the model with this `digest` left it.

    `machines` are packed, by their groups' keys. `undo` has those that the last batch changed, as they were.
    `fingerprint` and `last_row` identify that batch, and `n_repeats` counts how often it has come again.
    `n_rows_before` is the row count before it, and `n_idle` the count of batches since the branch was last used.
    """

    features: list[str]
    group_by: str | None
    time: str | None
    digest: str | None = None
    n_rows: int = 0
    machines: dict[str, list[Any]] = field(default_factory=dict)
    fingerprint: str = ""
    last_row: list[float] = field(default_factory=list)
    n_repeats: int = 0
    n_rows_before: int = 0
    undo: dict[str, list[Any] | None] = field(default_factory=dict)
    n_idle: int = 0

    @property
    def columns(self) -> tuple[list[str], str | None, str | None]:
        """Return the names of all that the model reads. Models can share a branch only if these are equal."""
        return self.features, self.group_by, self.time

    def machine(self, key: str) -> Machine:
        """Unpack the machine of the group with this key."""
        try:
            return Machine.unpacked(self.machines[key], len(self.features))
        except (ValueError, TypeError, LookupError):
            raise _unreadable() from None

    @property
    def episode(self) -> Episode | None:
        """Return the worst episode that is open in any of its machines."""
        try:
            return worst_open(map(Machine.episodes_in, self.machines.values()))
        except (ValueError, TypeError, LookupError):
            raise _unreadable() from None

    def advanced(self, machines: Mapping[str, Machine], n_rows: int) -> Self:
        """Return the branch after a batch of `n_rows`, which left these machines."""
        return replace(
            self,
            n_rows=self.n_rows + n_rows,
            machines=self.machines | {key: each.packed() for key, each in machines.items()},
            n_rows_before=self.n_rows,
            undo={key: self.machines.get(key) for key in machines},
        )

    def undone(self) -> Self:
        """Return the branch as it was before its last batch."""
        machines = {key: each for key, each in (self.machines | self.undo).items() if each}
        return replace(self, n_rows=self.n_rows_before, machines=machines, fingerprint="", n_repeats=0, undo={})


def choose(branches: Sequence[Branch], model: Parameters, digest: str, batch: Batch) -> tuple[Branch, list[Branch]]:
    """Return the branch that the model scores this batch from, and the others that are to be kept."""
    new = Branch(list(model.features), model.group_by, model.time, digest)
    alike = [each for each in branches if each.columns == new.columns]
    if not alike:
        # Numbered features of another count need not be the same sensors.
        return new if model.positional else _inherited(new, branches, batch), list(branches)
    lead = max(alike, key=lambda each: each.n_rows)
    # Versions are being compared if the leading branch has just had this very batch.
    is_compared = batch.fingerprint == lead.fingerprint
    own = next((each for each in alike if each.digest in (new.digest, None)), None)
    if own and (own.n_rows == lead.n_rows or (is_compared and own.n_rows == lead.n_rows_before)):
        chosen = own
    elif is_compared:
        chosen = lead.undone()
    else:
        chosen = lead
    return replace(chosen, digest=new.digest), [each for each in branches if each is not own and each is not chosen]


def aged(others: Sequence[Branch], advanced: Branch) -> list[Branch]:
    """Return the branches that are still of use after a batch has advanced another."""
    return [
        replace(each, n_idle=each.n_idle + 1)
        for each in others
        if each.n_idle < MOST_IDLE_BATCHES
        and (each.columns != advanced.columns or each.n_rows >= advanced.n_rows_before)
    ]


def _inherited(new: Branch, branches: Sequence[Branch], batch: Batch) -> Branch:
    """Give a new branch the past of the features that it shares with the branch that was used last."""
    source = next((each for each in branches if (each.group_by, each.time) == (new.group_by, new.time)), None)
    if source is None or not set(source.features) & set(new.features):
        return new
    last_row = dict(zip(source.features, source.last_row, strict=False))
    has_same_size = batch.n_rows == source.n_rows - source.n_rows_before
    new_last_row = zip(new.features, batch.last_row, strict=False)
    has_same_last_row = all(last_row.get(name, value) == value for name, value in new_last_row)
    if last_row and has_same_size and has_same_last_row:  # The source has just had this very batch.
        source = source.undone()
    machines = {key: source.machine(key).translated(source.features, new.features).packed() for key in source.machines}
    return replace(new, n_rows=source.n_rows, machines=machines)


def write(branches: Sequence[Branch]) -> bytes:
    """Return the branches as the bytes of a stream's state."""
    return write_json({"format": FORMAT, "branches": [vars(each) for each in branches]})


def read(state: bytes) -> list[Branch]:
    """Return a state's branches, with the one that was used last first."""
    try:
        stored = orjson.loads(state)
        if "shape" in stored:
            stored = migrations.from_format_1(stored)
        if stored["format"] == 2:
            stored = migrations.from_format_2(stored)
        if stored["format"] == FORMAT:
            return [Branch(**each) for each in stored["branches"]]
    except (ValueError, TypeError, LookupError, AttributeError):
        raise _unreadable() from None
    raise UnreadableError("The stream's state is from a later release. Upgrade, or reset the stream.")


def _unreadable() -> UnreadableError:
    return UnreadableError("The stream's state is damaged, or is something else. Reset the stream.")
