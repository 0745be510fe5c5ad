"""Word the method and the notes, for a reader who has the report but not the options that made it."""

from collections import Counter
from collections.abc import Iterator

from mahal.errors import counted
from mahal.notes import Note
from mahal.options import FitOptions
from mahal.report.findings import Findings

# These cast doubt on the count of flagged rows, so they stand beside it.
CAUTIONS = frozenset({"many_flagged", "separate_cluster", "autocorrelated", "unknown_group"})

# These say why `auto` chose the method, which the report says beside the method itself.
CHOICES = frozenset({"heavy_tails", "few_rows", "wide_table"})
CUTOFFS = {
    "chi2_corrected": "It is what bell-shaped data would give, allowing for the number of rows.",
    "chi2": "It is the textbook chi-square value, which flags too many in a small table.",
    "fitted": "It comes from a curve through the fitted rows' own distances.",
    "empirical": "It comes from the fitted rows' own distances.",
}
# The report's own remedies, by the notes' codes.
_ADVICE = {
    "autocorrelated": "If the rows are in time order, check them as a series.",
    "constant_column": "If it may change freely, leave that column out.",
    "exact_relation": "If it need not hold, leave one of them out.",
    "many_flagged": "If there are several kinds of row, group by the column that tells them apart.",
    "separate_cluster": "If those rows are normal too, group by the column that tells the kinds apart.",
    "other_spacing": "Refit on rows that are spaced like these.",
    "small_group": "Such a group needs more rows that differ.",
    "shared_times": "If they come from several machines, group by that column.",
    "tied_values": "If it marks an operating mode, group by it.",
}


def method(findings: Findings) -> Iterator[str]:
    """Say what was fitted and why, for each method that a group has."""
    model = findings.model
    asked = None if model.origin.options is None else FitOptions.of(model.origin.options)
    counts = Counter(each.density.method for each in model.populations)
    densities = {each.density.method: each.density for each in model.populations.examples}
    for name, count in counts.most_common():
        text = densities[name].description
        if asked and (asked.method == name or asked.components):
            text += " It was asked for."
        elif asked and asked.is_automatic and densities[name].why_chosen:
            text += f" It was chosen because {densities[name].why_chosen}."
        yield f"In {counted(count, 'group')}: {text}" if len(counts) > 1 else text


def plain(note: Note) -> str:
    """Word a note for a reader who cannot send options, with the report's own advice in place of its remedy."""
    return note.with_remedy(_ADVICE.get(note.code, "") if note.remedy else "")
