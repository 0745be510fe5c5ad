"""Put an evaluation's document into words, for the terminal and for its page."""

from collections.abc import Iterator, Mapping
from typing import Any

from mahal.errors import counted
from mahal.report.episodes import in_units
from mahal.text import legible, number

Document = Mapping[str, Any]


def headline(evaluation: Document) -> str:
    """Say what the alpha in use finds."""
    (own,) = (each for each in evaluation["by_alpha"] if each["alpha"] == evaluation["alpha"])
    if "incidents" in evaluation:
        found = f"{evaluation['incidents_found']:,} of {counted(len(evaluation['incidents']), 'incident')} found"
        return f"{found}, with {counted(evaluation['false_episodes'], 'false episode')}"
    caught = f"{round(own['recall'] * evaluation['n_positive']):,} of {counted(evaluation['n_positive'], 'outlier')}"
    return f"{caught} found, and {_percent(own['false_alarm_rate'])} of the normal rows flagged"


def ranking(evaluation: Document) -> str:
    """Say how well the p-values rank the rows, beside what guessing gives."""
    return (
        f"That is at alpha {evaluation['alpha']:g}. Over all alphas, the AUROC is {evaluation['auroc']:.3f} and the "
        f"average precision {evaluation['average_precision']:.3f}, where guessing gives 0.5 and "
        f"{number(evaluation['n_positive'] / evaluation['n_rows'])}."
    )


def alpha_lines(evaluation: Document) -> Iterator[dict[str, str]]:
    """Yield the lines of the table of alphas, by heading."""
    for each in evaluation["by_alpha"]:
        line = {
            "alpha": f"{each['alpha']:g}" + (" (in use)" if each["alpha"] == evaluation["alpha"] else ""),
            "recall": _percent(each["recall"]),
            "precision": _percent(each["precision"]),
            "false alarms": _percent(each["false_alarm_rate"]),
        }
        if "incidents" in evaluation:
            line |= {"incidents found": f"{each['incidents_found']:,}", "false episodes": f"{each['false_episodes']:,}"}
        if each.get("false_episodes_per_day") is not None:
            line["a day"] = number(each["false_episodes_per_day"])
        yield line


def incident_lines(evaluation: Document, most: int) -> Iterator[dict[str, str]]:
    """Yield the lines of a table of so many incidents, the missed ones first."""
    for each in sorted(evaluation.get("incidents", ()), key=lambda incident: incident["found"])[:most]:
        group = {"group": legible(each["group"], 200)} if "group" in each else {}
        yield group | {
            "began": _moment(each["start"], each["first_row"]),
            "ended": _moment(each["end"], each["last_row"]),
            "found": _delay(each),
        }


def _moment(time: str | float | None, row: int) -> str:
    return f"row {row}" if time is None else str(time).replace("T", " ")


def _delay(incident: Document) -> str:
    if not incident["found"]:
        return "missed"
    if not incident["delay_rows"]:
        return "at once"
    has_clock = isinstance(incident["start"], str)
    return f"after {in_units(incident['delay']) if has_clock else counted(incident['delay_rows'], 'row')}"


def _percent(share: float | None) -> str:
    return "n/a" if share is None else f"{100 * share:.3g}%"
