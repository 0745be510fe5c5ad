"""Score a series batch by batch as it arrives, and recognise batches that are sent again."""

from dataclasses import replace
from hashlib import blake2b
from typing import Generic, Unpack
from weakref import WeakKeyDictionary

import numpy as np

from mahal.arrays import Floats
from mahal.columns.labels import key_of
from mahal.densities.forecast.frozen import SHORTEST_LIMIT
from mahal.keywords import ScoreKeywords
from mahal.notes import warn_of
from mahal.options import ScoreOptions
from mahal.populations.parameters import Parameters
from mahal.scores import ModelT, Scores
from mahal.scoring.matching import Matched, match_for_scoring
from mahal.series import branches
from mahal.series.branches import Batch, Branch
from mahal.series.judging import Past, monitor_of, score_batch
from mahal.series.tracking import Episode
from mahal.tables import cells, write_json
from mahal.tables.inputs import Data

# A batch of equal rows with no time or id that comes more often than this is no retry: its logger hangs.
MOST_RETRIES = 3
# With a time it is more likely a retry, and is taken for one for as long as no sensor could count as frozen.
MOST_TIMED_RETRIES = SHORTEST_LIMIT - 2

# A stream is made for each request, and a model of many machines takes long to hash.
_digests = WeakKeyDictionary[Parameters, str]()


class Stream(Generic[ModelT]):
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

    def __init__(self, model: ModelT, state: bytes | None = None) -> None:
        self._model = model
        self._digest = _digest(model)
        self._branches = branches.read(state) if state else []

    @property
    def state(self) -> bytes:
        """Return the recent rows and open episodes, for `Model.stream` of this model or another version."""
        return branches.write(self._branches)

    @property
    def episode(self) -> Episode | None:
        """Return the episode that is still open, or the worst of several, whichever batch or group it came from."""
        return self._branches[0].episode if self._branches else None

    def score(
        self,
        data: Data,
        options: ScoreOptions | None = None,
        /,
        **keywords: Unpack[ScoreKeywords],
    ) -> Scores[ModelT]:
        """Score rows that follow those of the earlier batches. It takes the same data and options as `Model.score`."""
        given = ScoreOptions.either(options, keywords).with_source(data)
        rows = match_for_scoring(self._model, data, given)
        last_row = np.nan_to_num(rows.values[-1:]).ravel().tolist()
        batch = Batch(self._fingerprint(rows), len(rows.values), last_row)
        branch, others = branches.choose(self._branches, self._model, self._digest, batch)
        n_repeats = branch.n_repeats + 1 if batch.fingerprint == branch.fingerprint else 0
        most_retries = self._most_retries(rows)
        if 0 < n_repeats <= most_retries:
            scores = self._advanced(branch.undone(), rows, given, is_repeat=True)[0]
        else:
            # Once a batch has come too often to be retries, those count after all.
            n_copies = n_repeats if n_repeats == most_retries + 1 else 1
            for _ in range(n_copies):
                scores, branch = self._advanced(branch, rows, given)
            others = branches.aged(others, branch)
        if batch.n_rows:
            n_repeats = 0 if most_retries == np.inf else n_repeats
            branch = replace(branch, fingerprint=batch.fingerprint, last_row=last_row, n_repeats=n_repeats, n_idle=0)
            self._branches = [branch, *others]
        if not options:
            warn_of(scores.notes)
        return scores

    def _advanced(
        self, branch: Branch, rows: Matched, given: ScoreOptions, is_repeat: bool = False
    ) -> tuple[Scores[ModelT], Branch]:
        """Score a batch from a branch's past, and return the scores and the branch after it."""
        model = self._model
        keys = {at: key_of(model.groups.labels[at]) if model.groups else "" for at in rows.membership.rows}
        known = {at: branch.machine(key) for at, key in keys.items() if key in branch.machines}
        scores, after = score_batch(model, rows, given, Past(known, branch.n_rows, is_repeat))
        return scores, branch.advanced({keys[at]: each for at, each in after.items()}, len(rows.values))

    def _fingerprint(self, rows: Matched) -> str:
        """Hash a batch's values, context, ids, groups and times."""
        table = rows.table
        times = (table.columns[at] for at in table.require(self._model.time_columns(table)))
        labels = [
            list(map(str, cells(each))) for each in (rows.ids, rows.membership.labels, *times) if each is not None
        ]
        numbers = rows.values if rows.context is None else np.hstack([rows.values, rows.context])
        values = np.nan_to_num(numbers, nan=-1e308)  # NaN has many bit patterns.
        return blake2b(values.tobytes() + write_json(labels), digest_size=16).hexdigest()

    def _most_retries(self, rows: Matched) -> float:
        """Return how often an equal batch is a retry. It may be new rows: of coarse sensors, or of a hung logger."""
        is_timed = bool(self._model.time_columns(rows.table))
        if not is_timed:
            if rows.ids is not None:
                return np.inf
            is_coarse = all(monitor_of(self._model, at).freezes.rows_may_repeat for at in rows.membership.rows)
            if is_coarse and len(rows.values) < SHORTEST_LIMIT:
                return 0
        if not all(_are_alike(rows.values[own]) for own in rows.membership.rows.values()):
            return np.inf
        return MOST_TIMED_RETRIES if is_timed else MOST_RETRIES


def _digest(model: Parameters) -> str:
    """Return a hash of what a series model has learnt, by which a stream tells one version from another."""
    if model not in _digests:
        digest = blake2b(np.float64(model.alpha).tobytes(), digest_size=8)
        for number in range(len(model.populations)):
            monitor = monitor_of(model, number)
            digest.update(monitor.scaling.centre.tobytes() + monitor.forecast.moments.mean.tobytes())
        _digests[model] = digest.hexdigest()
    return _digests[model]


def _are_alike(rows: Floats) -> bool:
    """Tell whether all of the (n, p) rows are equal."""
    return len(rows) < 2 or np.array_equal(rows[1:], rows[:-1], equal_nan=True)
