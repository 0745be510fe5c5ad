"""Scoring a series as it arrives."""

from base64 import b64decode, b64encode
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from hashlib import blake2b
from typing import TYPE_CHECKING, Any, NamedTuple, Self, Unpack

import numpy as np
import orjson

from mahal.errors import UnreadableError
from mahal.groups import key_of
from mahal.keywords import ScoreKeywords
from mahal.notes import Note, warn_of
from mahal.options import ScoreOptions
from mahal.reading import Data
from mahal.scores import Matched, Scores
from mahal.series.episodes import Open
from mahal.series.frozen import SHORTEST_LIMIT, Runs
from mahal.series.trace import PAST, Recent
from mahal.tables import cells, write_json

if TYPE_CHECKING:
    from mahal.series.model import SeriesModel

FORMAT = 1
# A batch of equal rows with no time or id that comes more often than this is no retry: its logger hangs.
MOST_RETRIES = 3
_REPEATED = Note("repeated_batch", "This batch equals the last, so it has the same answer and is not counted again.")


class Machine(NamedTuple):
    """What a stream knows of one group."""

    recent: Recent
    episodes: Sequence[Open]

    def packed(self) -> list[Any]:
        columns, wall, runs, latest = self.recent
        numbers = np.concatenate([columns.ravel(), wall, *runs, [latest]]).astype("<f8")
        return [b64encode(numbers.tobytes()).decode(), list(map(list, self.episodes))]

    @classmethod
    def unpacked(cls, packed: list[Any], p: int) -> Self:
        numbers = np.frombuffer(b64decode(packed[0]), "<f8")
        columns, wall, values, lengths, (latest,) = np.split(numbers, np.cumsum([p * PAST, PAST, p, p]))
        recent = Recent(columns.reshape(p, PAST), wall, Runs(values, lengths), latest)
        return cls(recent, [Open(*each) for each in packed[1]])


@dataclass(frozen=True)
class State:
    """`machines` are packed, by their groups' keys. `undo` has those that the last batch changed, as they were."""

    shape: list[Any]
    n_rows: int = 0
    machines: dict[str, list[Any]] = field(default_factory=dict)
    fingerprint: str = ""
    n_repeats: int = 0
    n_rows_before: int = 0
    undo: dict[str, list[Any] | None] = field(default_factory=dict)

    def undone(self) -> Self:
        machines = {key: each for key, each in (self.machines | self.undo).items() if each}
        return replace(self, n_rows=self.n_rows_before, machines=machines)


class Stream:
    """Scores a series batch by batch, exactly as if it were one table. `Model.stream` makes one.

    Episodes carry on from one batch to the next. A batch that equals the last is taken for a retry.

    Examples
    --------
    >>> import numpy as np, mahal
    >>> rows = np.random.default_rng(0).normal(size=(520, 3)).cumsum(axis=0)
    >>> rows[510:, 1] += 20
    >>> stream = mahal.fit(rows[:500], series=True, alpha=0.0001).stream()
    >>> [stream.score(row[None]).n_outliers for row in rows[507:511]]
    [0, 0, 0, 1]
    """

    def __init__(self, model: "SeriesModel", state: bytes | None = None) -> None:
        self._model, self._state = model, State([FORMAT, list(model.features), model.group_by, model.time])
        try:
            if state and (stored := orjson.loads(state))["shape"] == self._state.shape:
                self._state = State(**stored)
        except (ValueError, TypeError, KeyError):
            raise _unreadable() from None

    @property
    def state(self) -> bytes:
        """For `Model.stream`, of this model or a later version. It holds the recent rows."""
        return write_json(vars(self._state))

    def score(
        self,
        data: Data,
        options: ScoreOptions | None = None,
        most_work: float | None = None,
        /,
        **keywords: Unpack[ScoreKeywords],
    ) -> Scores:
        """As `Model.score`, for the rows that follow those before."""
        given = ScoreOptions.either(options, keywords).named_after(data)
        rows, state = self._model.matched(data, given, most_work), self._state
        fingerprint = self._fingerprint(rows)
        n_repeats, most_retries = (
            (state.n_repeats + 1 if fingerprint == state.fingerprint else 0),
            self._most_retries(rows),
        )
        if 0 < n_repeats <= most_retries:
            scores = self._advanced(state.undone(), rows, given)[0]
            scores.notes += (_REPEATED,)
        else:
            # Once a batch has come too often to be retries, those count after all.
            for _ in range(n_repeats if n_repeats == most_retries + 1 else 1):
                scores, state = self._advanced(state, rows, given)
        if len(rows.values):
            n_repeats = 0 if most_retries == np.inf else min(n_repeats, MOST_RETRIES + 1)
            self._state = replace(state, fingerprint=fingerprint, n_repeats=n_repeats)
        if not options:
            warn_of(scores.notes)
        return scores

    def _advanced(self, state: State, rows: Matched, given: ScoreOptions) -> tuple[Scores, State]:
        model = self._model
        keys = {at: key_of(model.groups.labels[at]) if model.groups else "" for at in rows.membership.rows}
        try:
            known = {
                at: Machine.unpacked(state.machines[key], len(model.features))
                for at, key in keys.items()
                if key in state.machines
            }
        except (ValueError, TypeError, LookupError):
            raise _unreadable() from None
        scores, watched = model.followed(rows, given, known, state.n_rows)
        scores.stream_row = state.n_rows
        machines = {keys[at]: Machine(each.trace.after, each.unfinished()).packed() for at, each in watched.items()}
        undo = {key: state.machines.get(key) for key in machines}
        n_rows = state.n_rows + len(rows.values)
        return scores, replace(
            state, n_rows=n_rows, machines=state.machines | machines, n_rows_before=state.n_rows, undo=undo
        )

    def _fingerprint(self, rows: Matched) -> str:
        table = rows.table
        times = (table.columns[at] for at in table.require(self._model.time_columns(table)))
        labels = [
            list(map(str, cells(each))) for each in (rows.ids, rows.membership.labels, *times) if each is not None
        ]
        return blake2b(
            np.nan_to_num(rows.values, nan=-1e308).tobytes() + write_json(labels), digest_size=16
        ).hexdigest()

    def _most_retries(self, rows: Matched) -> float:
        """With no time or id, an equal batch may hold new rows: of coarse sensors, or of a logger that hangs."""
        if rows.ids is not None or self._model.time_columns(rows.table):
            return np.inf
        is_coarse = all(self._model.monitors[at].freezes.rows_may_repeat for at in rows.membership.rows)
        if is_coarse and len(rows.values) < SHORTEST_LIMIT:
            return 0
        n_machines = len(rows.membership.rows)
        is_alike = len(rows.values) <= n_machines or len(np.unique(np.nan_to_num(rows.values), axis=0)) <= n_machines
        return MOST_RETRIES if is_alike else np.inf


def _unreadable() -> UnreadableError:
    return UnreadableError("The stream's state is damaged, or is something else. Reset the stream.")
