"""The method and the notes, for a reader who has the report but not the options that made it."""

import re
from collections import Counter
from collections.abc import Iterator

from mahal.errors import counted
from mahal.notes import Note
from mahal.options import FitOptions
from mahal.report.findings import Findings

# These cast doubt on the count of flagged rows, so they stand beside it.
CAUTIONS = frozenset({"many_flagged", "separate_cluster", "autocorrelated", "unknown_group"})

_METHODS = {
    "mcd": "A robust fit (mcd): the usual values and their spread come from the central rows, "
    "so that outliers cannot hide by stretching them.",
    "classical": "The plain mean and covariance (classical). Outliers among the fitted rows can hide by stretching it.",
    "student": "A fit that allows for heavy tails (student): far rows count for less.",
    "shrinkage": "A fit that trusts the correlations between columns only in part (shrinkage).",
    "pca": "Principal components (pca): a row is judged by how extreme it is in the table's main patterns (T²), "
    "and by what those patterns leave unexplained (Q).",
}
# The note that tells of a method's choice, and its reason.
CHOICES = {
    "heavy_tails": ("student", "the rows are not bell-shaped"),
    "few_rows": ("shrinkage", "the rows are few for so many columns"),
    "wide_table": ("pca", "the table is too wide to relate every column to every other"),
}
CUTOFFS = {
    "chi2_corrected": "It is what bell-shaped data would give, allowing for the number of rows.",
    "chi2": "It is the textbook chi-square value, which flags too many in a small table.",
    "fitted": "It comes from a curve through the fitted rows' own distances.",
    "empirical": "It comes from the fitted rows' own distances.",
}
# In place of a note's sentences that name an option.
_ADVICE = {
    "autocorrelated": "If the rows are in time order, check them as a series.",
    "constant_column": "If it may change freely, leave that column out.",
    "exact_relation": "If it need not hold, leave one of them out.",
    "groups_found": "To judge all rows together, leave that column out.",
    "many_flagged": "If there are several kinds of row, group by the column that tells them apart.",
    "separate_cluster": "If those rows are normal too, group by the column that tells the kinds apart.",
    "shared_times": "If they come from several machines, group by that column.",
    "tied_values": "If it marks an operating mode, group by it.",
}
# Users' names are quoted, and may hold anything.
_QUOTED = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_SENTENCE = re.compile(rf"(?:{_QUOTED}|[^.]|\.(?=\S))+\.?")
_OPTION = re.compile(r"[a-z]=|\b(group_by|exclude|PUT)\b")


def method(findings: Findings) -> Iterator[str]:
    """What was fitted and why, for each method that a group has."""
    model = findings.model
    if model.is_series:
        yield "Each row is compared with a forecast from the rows before it, as the rows are a series in time."
        return
    reasons = dict(CHOICES[note.code] for note in model.notes if note.code in CHOICES)
    asked = None if model.origin.options is None else FitOptions.of(model.origin.options)
    if asked and asked.is_automatic and not asked.pooled:
        reasons["mcd"] = "nothing in the rows speaks against a bell shape"
    counts = Counter(each.estimate.method for each in model.populations)
    for name, count in counts.most_common():
        text = _METHODS.get(name, "A mean and covariance that were given, not fitted.")
        if name in reasons:
            text += f" It was chosen because {reasons[name]}."
        elif asked and asked.method == name:
            text += " It was asked for."
        yield f"In {counted(count, 'group')}: {text}" if len(counts) > 1 else text


def plain(note: Note) -> str:
    """Its first sentence says what was done, and always stays."""
    first, *rest = _SENTENCE.findall(note.message) or [""]
    kept = [each for each in rest if not _OPTION.search(re.sub(_QUOTED, "", each))]
    advice = _ADVICE.get(note.code, "") if len(kept) < len(rest) else ""
    return f"{first}{''.join(kept)} {advice}".strip()
