"""Judge a model's scores against rows whose labels are known."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np

from mahal.arrays import Floats
from mahal.errors import InvalidOptionError, counted, quoted
from mahal.monitoring.incidents import MachineIncidents, days_covered
from mahal.notes import Note
from mahal.options import EvaluationFormat
from mahal.populations.parameters import Parameters
from mahal.results import Result
from mahal.scores import Scores

# The alphas that are tried beside the model's own.
ALPHAS = 1e-6, 1e-5, 1e-4, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1
_OF_SERIES = "incidents_found", "false_episodes", "false_episodes_per_day", "incidents"


@dataclass(eq=False, kw_only=True)
class Evaluation(Result):
    """How well a model finds the known outliers among `n_rows` labelled rows, of which `n_positive` are such.

    Attributes
    ----------
    auroc, average_precision : float
        How well the p-values rank the rows, whatever alpha is.
    by_alpha : list of dict
        The `precision`, `recall` and `false_alarm_rate` of each `alpha`, the one in use included. It is also the table
        form. For a series, each has the next three fields too.
    incidents_found, false_episodes, false_episodes_per_day : optional
        For a series, at the alpha in use.
    incidents : list of dict or None
        For a series: each stretch of labelled rows, whether it was `found`, and the `delay` in seconds.
    """

    formats = get_args(EvaluationFormat)
    noun = "evaluation"

    model: str | None = None
    version: int | None = None
    label: str
    alpha: float
    n_rows: int
    n_positive: int
    auroc: float
    average_precision: float
    by_alpha: list[dict[str, Any]]
    incidents_found: int | None = None
    false_episodes: int | None = None
    false_episodes_per_day: float | None = None
    incidents: list[dict[str, Any]] | None = None
    notes: tuple[Note, ...] = ()

    def to_document(self) -> dict[str, Any]:
        is_series = self.incidents is not None
        return {name: value for name, value in vars(self).items() if is_series or name not in _OF_SERIES}

    def to_columns(self) -> dict[str, Any]:
        return {name: [each[name] for each in self.by_alpha] for name in self.by_alpha[0]}

    def metadata(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("model", "version", "alpha", "notes")}

    def encode(self, form: str) -> bytes:
        if form not in self.formats:
            raise InvalidOptionError(f"An evaluation has no format {quoted(form)}. Use json, csv or html.")
        if form != "html":
            return super().encode(form)
        from mahal.report.evaluation_page import page

        return page(self.to_document())


def evaluate(model: Parameters, scores: Scores, truth: Floats, label: str) -> Evaluation:
    """Compare the scores of n rows with their (n,) labels. A row with no score counts as one that is never flagged."""
    p_values = np.fmin(scores.p_value, 1)
    positives, negatives = np.sort(p_values[truth == 1]), np.sort(p_values[truth == 0])
    auroc, average_precision = _ranking(positives, negatives)
    by_alpha = {alpha: _rates(alpha, positives, negatives) for alpha in sorted({*ALPHAS, model.alpha, scores.alpha})}
    of_series: dict[str, Any] = {}
    if model.is_series:
        machines = list(_machines(model, scores, truth))
        days = days_covered(scores.times)
        counts = {alpha: _counts(alpha, machines, days) for alpha in by_alpha}
        by_alpha = {alpha: rates | counts[alpha] for alpha, rates in by_alpha.items()}
        incidents = [each for machine in machines for each in machine.described(scores.alpha, scores.times)]
        of_series = counts[scores.alpha] | {"incidents": incidents}
    return Evaluation(
        model=model.name,
        version=model.version,
        label=label,
        alpha=scores.alpha,
        n_rows=len(positives) + len(negatives),
        n_positive=len(positives),
        auroc=auroc,
        average_precision=average_precision,
        by_alpha=list(by_alpha.values()),
        # Many flags are expected among known outliers.
        notes=(*_on_rows(scores, truth), *(each for each in scores.notes if each.code != "many_flagged")),
        **of_series,
    )


def _ranking(positives: Floats, negatives: Floats) -> tuple[float, float]:
    """Return the AUROC and the average precision, from the sorted p-values of the outliers and of the normal rows.

    Normal rows that no outlier lies between count as one weighted row, which spares the metrics most of their work.
    """
    from sklearn.metrics import average_precision_score, roc_auc_score

    values, counts = np.unique(positives, return_counts=True)
    edges = np.column_stack([negatives.searchsorted(values, side) for side in ("left", "right")]).ravel()
    # The even places lie between the outliers' values, and the odd ones at them.
    n_normal = np.diff(edges, prepend=0, append=len(negatives))
    places = np.arange(len(n_normal))
    is_outlier = np.repeat([False, True], [len(n_normal), len(values)])
    weights = np.append(n_normal, counts)
    is_used = weights > 0
    rows = is_outlier[is_used], -np.append(places, places[1::2])[is_used]
    return (
        float(roc_auc_score(*rows, sample_weight=weights[is_used])),
        float(average_precision_score(*rows, sample_weight=weights[is_used])),
    )


def _rates(alpha: float, positives: Floats, negatives: Floats) -> dict[str, Any]:
    """Return what an alpha catches and costs, from the sorted p-values. With no flag there is no precision."""
    n_caught, n_false = int(positives.searchsorted(alpha)), int(negatives.searchsorted(alpha))
    return {
        "alpha": alpha,
        "precision": n_caught / (n_caught + n_false) if n_caught + n_false else None,
        "recall": n_caught / len(positives),
        "false_alarm_rate": n_false / len(negatives),
    }


def _machines(model: Parameters, scores: Scores, truth: Floats) -> Iterator[MachineIncidents]:
    """Yield the incidents of each machine. Those of a machine that has no fit can only be missed."""
    membership = scores.require_rows().membership
    positions = np.arange(len(truth))
    for number, own in membership.rows.items():
        group = model.groups.labels[number] if model.groups else None
        yield MachineIncidents.of(group, positions[own], scores, truth)
    if membership.n_strays and membership.labels is not None:
        labels, strays = membership.labels.to_pylist(), defaultdict(list)
        for row in np.flatnonzero(membership.numbers(len(truth)) < 0).tolist():
            strays[str(labels[row])].append(row)
        for rows in strays.values():
            yield MachineIncidents.of(labels[rows[0]], np.array(rows), scores, truth)


def _counts(alpha: float, machines: list[MachineIncidents], days: float | None) -> dict[str, Any]:
    n_false = sum(each.n_false_episodes(alpha) for each in machines)
    return {
        "incidents_found": sum(int(np.count_nonzero(each.first_flags(alpha) >= 0)) for each in machines),
        "false_episodes": n_false,
        "false_episodes_per_day": n_false / days if days else None,
    }


def _on_rows(scores: Scores, truth: Floats) -> Iterator[Note]:
    """Say how many rows had no label, and how many no score."""
    has_label = ~np.isnan(truth)
    n_unlabelled = int(np.count_nonzero(~has_label))
    if n_unlabelled:
        yield Note(
            "unlabelled_rows", f"{counted(n_unlabelled, 'row')} had no label, and did not count.", n_rows=n_unlabelled
        )
    n_unscored = int(np.count_nonzero(has_label & ~scores.is_scored))
    if n_unscored:
        finding = f"{counted(n_unscored, 'row')} got no score, and counted as not flagged."
        yield Note("unscored_rows", finding, n_rows=n_unscored)
