"""Word the report's opening: how the count of flagged rows compares with chance, and which columns cause them."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from scipy import special

from mahal.arrays import Mask
from mahal.errors import counted
from mahal.report.findings import Findings
from mahal.scores import Scores
from mahal.tables import folded
from mahal.text import number

# Chance is called unlikely if it would do as much in fewer than this share of tables.
UNLIKELY = 0.01
MOST_CAUSES = 3
# These cutoffs flag about alpha of the fitted rows whether or not those are normal.
FROM_DISTANCES = {"fitted", "empirical"}


def beyond_chance(scores: Scores) -> Mask:
    """Mark the flagged rows that pass Bonferroni's bound for the whole table."""
    return np.asarray(scores.is_outlier & (scores.p_value * np.count_nonzero(scores.is_scored) < UNLIKELY))


def against_chance(scores: Scores) -> Iterator[str]:
    """Set the count of flagged rows against what the cutoff gives normal rows, as far as that can be told."""
    n_scored = int(np.count_nonzero(scores.is_scored))
    if not n_scored:
        yield "No row could be scored."
        return
    expected = number(round(n_scored * scores.alpha, 1))
    rows = scores.require_rows()
    binomial_tail = special.bdtrc(scores.n_outliers - 1, n_scored, scores.alpha)
    is_many = binomial_tail < UNLIKELY
    if not FROM_DISTANCES & rows.cutoffs(scores.options.cutoff):
        yield f"Chance alone would flag about {expected} of {counted(n_scored, 'normal row')} (alpha {scores.alpha:g})."
        ordinary = "The count is within what chance gives"
    elif rows.is_training:
        yield f"The cutoff is set by this table's own rows, to flag about {expected} of them (alpha {scores.alpha:g})."
        ordinary = "So the count does not show how many are wrong"
    else:
        alike = f"{counted(n_scored, 'row')} like the baseline's"
        yield f"About {expected} of {alike} would be flagged (alpha {scores.alpha:g})."
        ordinary = "The count is in line with the baseline"
    if not scores.n_outliers:
        return
    verdict = "This is clearly more" if is_many else ordinary
    n_far = int(np.count_nonzero(beyond_chance(scores)))
    if n_far:
        far = f"{counted(n_far, 'row')} {'is' if n_far == 1 else 'are'} too far out to put down to chance"
        verdict += f", {'and' if is_many else 'but'} {far}"
    yield f"{verdict}."


def main_causes(causes: Sequence[str], total: int, noun: str) -> str:
    """Name the commonest `causes`, which are the main ones of the worst among `total` rows or episodes."""
    (first, most), *others = Counter(causes).most_common(MOST_CAUSES)
    if total == 1:
        return f"The main cause is {first}."
    among = f"{'the worst ' if len(causes) < total else ''}{counted(len(causes), noun)}"
    if most == 1:
        return f"No column is the main cause in more than one of {among}."
    then = "".join(f", {name} in {count:,}" for name, count in others)
    return f"The main cause is {first} in {most:,} of {among}{then}."


def left_out(findings: Findings) -> list[str]:
    """Return the table's columns that neither were measured nor gave the id, the group or the time."""
    scores = findings.scores
    model = findings.model
    if not scores.table or not scores.table.named:
        return []
    labels = scores.options.id or "", model.time or "", *(model.time or "").split(","), *model.group_columns
    used = set(map(folded, (*scores.features, *model.categories, *model.context, *model.read_settings.lists, *labels)))
    is_all_used = len(scores.table.names) == len(scores.features) and model.positional
    return [] if is_all_used else [name for name in scores.table.names if folded(name) not in used]
