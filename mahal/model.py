"""Define the model, through which rows are scored, explained, whitened, folded in and tested for drift."""

import os
from typing import Any, Self, Unpack, final

import numpy as np

from mahal.arrays import Floats
from mahal.densities.abilities import HasCovariance
from mahal.errors import InvalidOptionError
from mahal.explain.explanations import Explanations
from mahal.keywords import DriftKeywords, EvaluateKeywords, ScoreKeywords, TableKeywords, UpdateKeywords
from mahal.monitoring.drift import Drift, test_drift
from mahal.monitoring.evaluation import Evaluation, evaluate
from mahal.monitoring.truth import read_truth
from mahal.monitoring.update import update
from mahal.notes import warn_of
from mahal.options import DriftOptions, EvaluateOptions, ScoreOptions, TableOptions, UpdateOptions
from mahal.populations.parameters import Parameters
from mahal.populations.reading import read_stored, read_whole, require_sound
from mahal.populations.writing import write_document
from mahal.results import Whitened, write_file
from mahal.scores import Scores
from mahal.scoring.judging import assemble, judge
from mahal.scoring.matching import Matched, match_for_scoring, match_rows
from mahal.scoring.whitening import whiten
from mahal.series.judging import score_batch
from mahal.series.stream import Stream
from mahal.tables import write_json
from mahal.tables.inputs import Data, as_table


@final
class Model(Parameters):
    """What is normal for a table's rows. `mahal.fit` and `mahal.load` make one, and it never changes.

    Its methods take any table that `mahal.detect` does, and match columns to the features by name. Their keywords
    are the service's options. A caller that has parsed those already passes them as `options`, and is not warned of
    the notes.

    Attributes
    ----------
    features : tuple of str
        The columns that it measures. With `positional`, they were numbered for want of names.
    categories : tuple of str
        The columns whose labels it checks.
    context : tuple of str
        The columns that say what to expect of the features.
    method, alpha, cutoff
        How it was fitted, and how it flags rows unless told otherwise.
    mean, covariance : ndarray
        The estimate of a model without groups. A pooled one has a mean for each, and the covariance that they share.
    origin : Origin
        Its `action`, the `options` of its fit, and the `version` that it came from.
    is_series, time
        Whether it judges rows in time order, and the column that gives that order.
    notes : tuple of Note
    name, version, created_at
        Set when a service has stored it.

    Examples
    --------
    >>> import numpy as np, mahal
    >>> baseline = np.random.default_rng(0).normal([170, 70], [10, 8], (500, 2))
    >>> model = mahal.fit(baseline, columns=["height", "weight"])
    >>> model.score({"weight": [72, 150], "height": [175, 160]}).is_outlier
    array([False,  True])
    """

    def __repr__(self) -> str:
        grouping = f", by {self.group_by}" if self.groups else ""
        size = f"of {len(self.features):,} features{grouping}, alpha {self.alpha:g}"
        return f"<Model: series {size}>" if self.is_series else f"<Model: {self.method} {size} ({self.cutoff})>"

    @property
    def mean(self) -> Floats:
        """Return the (p,) mean, or the (k, p) means of pooled groups, after any transforms."""
        return self.pool.means if self.pool else self.population.density.mean.copy()

    @property
    def covariance(self) -> Floats:
        """Return the (p, p) covariance, after any transforms."""
        population = self.pool.shared if self.pool else self.population
        return self.require(HasCovariance, population).gaussian.covariance.copy()

    def score(
        self, data: Data, options: ScoreOptions | None = None, /, **keywords: Unpack[ScoreKeywords]
    ) -> Scores[Self]:
        """Flag the rows that are unusual for this model.

        Parameters
        ----------
        data : data frame, array, list, dict or path
            The rows to score, as for `mahal.detect`.
        options : ScoreOptions, optional
            In place of keywords.
        alpha, cutoff : optional
            These override the model's own.
        explain : bool, default=False
            Say which features caused each flag.
        cells : bool, default=False
            List the suspect cells, which the result's tables then hold.
        top : int, optional
            List and explain only this many flagged rows, farthest first.
        id, keep : optional
            Columns to give back beside the results.
        rows : {"all", "flagged", "normal"}
            The rows of the result's tables and files.

        Returns
        -------
        Scores
        """
        given = ScoreOptions.either(options, keywords).with_source(data)
        scores = self._scores(match_for_scoring(self, data, given), given)
        if not options:
            warn_of(scores.notes)
        return scores

    def _scores(self, rows: Matched, options: ScoreOptions) -> Scores[Self]:
        if self.is_series:
            return score_batch(self, rows, options).scores
        return assemble(self, rows, judge(self, rows, options), options)

    def evaluate(
        self, data: Data, options: EvaluateOptions | None = None, /, **keywords: Unpack[EvaluateKeywords]
    ) -> Evaluation:
        """Say how well this model finds known outliers, and what each alpha would catch and cost.

        Parameters
        ----------
        data : data frame, array, list, dict or path
            Rows that the model was not fitted on.
        options : EvaluateOptions, optional
            In place of keywords.
        label : str
            The column that is 1 or true for each known outlier, and else 0 or false.
        alpha, cutoff : optional
            These override the model's own.

        Returns
        -------
        Evaluation
        """
        given = EvaluateOptions.either(options, keywords)
        table = as_table(data, given, self.expected)
        truth = read_truth(self, table, given.label)
        rows = match_rows(self, table, label=given.label)
        scores = self._scores(rows, ScoreOptions(alpha=given.alpha, cutoff=given.cutoff))
        result = evaluate(self, scores, truth, given.label)
        if not options:
            warn_of(result.notes)
        return result

    def stream(self, state: bytes | None = None) -> Stream[Self]:
        """Make a scorer for a series that remembers the recent rows.

        Parameters
        ----------
        state : bytes, optional
            The `state` of an earlier stream, to go on from.

        Returns
        -------
        Stream
        """
        if not self.is_series:
            raise InvalidOptionError("Only a series model has streams. Fit one with time=COLUMN or series=true.")
        return Stream(self, state)

    def explain(self, data: Data, /, **keywords: Unpack[TableKeywords]) -> Explanations:
        """Say which features set each row apart, whether or not it is flagged.

        Parameters
        ----------
        data : data frame, array, list, dict or path
            The rows to explain.
        **keywords
            How to read the table.

        Returns
        -------
        Explanations
        """
        scores = self.score(data, ScoreOptions.of(keywords))
        warn_of(scores.notes)
        return scores.explain(np.arange(scores.n_rows))

    def whiten(self, data: Data, options: TableOptions | None = None, /, **keywords: Unpack[TableKeywords]) -> Whitened:
        """Rotate the rows to the principal axes and scale them, so that a row's length is its distance.

        A model with constants or exact relations adds a last column, which is 0 for rows that keep them. A pca
        model gives its components, whose squares add up to T², and a last column with the root of Q.

        Parameters
        ----------
        data : data frame, array, list, dict or path
            The rows to whiten.
        options : TableOptions, optional
            In place of keywords.
        **keywords
            How to read the table.

        Returns
        -------
        Whitened
        """
        whitened = whiten(self, as_table(data, TableOptions.either(options, keywords), self.expected))
        if not options:
            warn_of(whitened.notes)
        return whitened

    def update(self, data: Data, options: UpdateOptions | None = None, /, **keywords: Unpack[UpdateKeywords]) -> Self:
        """Make a new model with more rows folded in.

        Parameters
        ----------
        data : data frame, array, list, dict or path
            The new rows, oldest first. With groups, they must name theirs.
        options : UpdateOptions, optional
            In place of keywords.
        half_life : float, optional
            A row's weight halves after this many newer rows. By default nothing is forgotten.

        Returns
        -------
        Model
        """
        given = UpdateOptions.either(options, keywords)
        updated = update(self, as_table(data, given, self.expected), given.half_life)
        if not options:
            warn_of(updated.notes)
        return updated

    def drift(self, data: Data, options: DriftOptions | None = None, /, **keywords: Unpack[DriftKeywords]) -> Drift:
        """Test whether a batch has moved away from this model. With groups, each is tested by itself.

        Parameters
        ----------
        data : data frame, array, list, dict or path
            The batch. With groups, its rows must name theirs.
        options : DriftOptions, optional
            In place of keywords.
        alpha : float, optional
            The share of unchanged batches that may be called drifted. By default it is the model's.

        Returns
        -------
        Drift
        """
        given = DriftOptions.either(options, keywords)
        result = test_drift(self, as_table(data, given, self.expected), given.alpha or self.alpha)
        if not options:
            warn_of(result.notes)
        return result

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model document to a file, which `mahal.load`, the command line and the service all take."""
        write_file(path, self.to_json() + b"\n")

    def to_json(self) -> bytes:
        """Return the model document."""
        return write_json(self.to_document())

    def to_document(self) -> dict[str, Any]:
        """Return the model document, with arrays and dataclasses for its lists and objects."""
        return write_document(self)

    @classmethod
    def from_json(cls, text: bytes) -> Self:
        """Read a document that was stored, and so is known to be sound. Many groups are read as they are needed."""
        return read_stored(cls, text)

    @classmethod
    def parse(cls, text: bytes) -> Self:
        """Read all of a document, and work out whatever it leaves out."""
        return read_whole(cls, text)

    def checked(self) -> Self:
        """Return this model if it can score. A document from outside may have been written or edited by hand."""
        require_sound(self)
        return self

    def prepare(self) -> None:
        """Work out now what the first score would otherwise have to. Groups that are unread stay so."""
        if self.groups:
            _ = self.groups.numbers, self.groups.label_array
        if not self.populations.is_read:
            return
        for each in self.populations:
            each.density.prepare()
        if self.groups and not self.is_series:
            _ = self.nearest_finder
