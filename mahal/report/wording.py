"""Word the method and the notes, for a reader who has the report but not the options that made it."""

from collections import Counter
from collections.abc import Iterator

from mahal.errors import counted
from mahal.notes import Note
from mahal.options import FitOptions
from mahal.report.findings import Findings

# These cast doubt on the count of flagged rows, so they stand beside it.
CAUTIONS = frozenset({"many_flagged", "separate_cluster", "autocorrelated", "unknown_group", "curves_in_columns"})

# These say why `auto` chose the method, which the report says beside the method itself.
CHOICES = frozenset({"heavy_tails", "few_rows", "wide_table"})
CUTOFFS = {
    "chi2_corrected": "It is what bell-shaped data would give, allowing for the number of rows.",
    "chi2": "It is the textbook chi-square value, which flags too many in a small table.",
    "fitted": "It comes from a curve through the fitted rows' own distances.",
    "empirical": "It comes from the fitted rows' own distances.",
}
_AS_MEASUREMENT = "To use such a column, give it the role “measurement”."
# The report's own remedies, by the notes' codes. They name the page's controls.
_ADVICE = {
    "autocorrelated": "If the rows are in time order, tick “Time series”.",
    "coarser_rounding": "Export more decimals to see those.",
    "coded_columns": _AS_MEASUREMENT,
    "constant_column": "If it may change freely, give it the role “left out”.",
    "curves_in_columns": "To judge the curves, switch “Turn the table”.",
    "empty_column": _AS_MEASUREMENT,
    "encoding": "If letters look wrong, name another under “Encoding”.",
    "exact_relation": "If it need not hold, give one of them the role “left out”.",
    "header": "If it is data, choose “No header” under “Header”.",
    "index_column": _AS_MEASUREMENT,
    "machines_found": "To mix them, give those columns the role “left out”.",
    "many_flagged": "If there are several kinds of row, choose the column that tells them apart under “Group by”.",
    "many_new_labels": "If it may take new labels, fit again with its role set to “left out”.",
    "missing_codes": "If it is a measurement, type “none” under “Missing codes”.",
    "other_spacing": "Fit again on rows that are spaced like these.",
    "rare_breaks": "If each such row is an error, choose “Robust (MCD)” under “Method”.",
    "separate_cluster": "If those rows are normal too, choose the column that tells the kinds apart under “Group by”.",
    "shared_times": "If they come from several machines, choose that column under “Group by”.",
    "sheet": "Choose another under “Sheet”.",
    "small_group": "Such a group needs more rows that differ.",
    "text_column": _AS_MEASUREMENT,
    "tied_values": "If it marks an operating mode, choose it under “Group by”.",
    "time_column": _AS_MEASUREMENT,
    "unfamiliar_context": "If such rows are normal, fit again with them.",
    "words_among_numbers": "If it means no value, type it under “Missing codes”.",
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
    """Word a note for a reader of the page, with the report's own advice in place of its remedy."""
    return note.with_remedy(_ADVICE.get(note.code, "") if note.remedy else "")
