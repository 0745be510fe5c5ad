"""Print results for people: the flagged rows or the episodes with their reasons, notes, and progress."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from app.cli.arguments import as_flag
from mahal import Evaluation, Scores
from mahal.errors import counted
from mahal.notes import Note, by_urgency
from mahal.report import evaluation
from mahal.report.episodes import chance, headline, worst
from mahal.report.findings import explained_in_turn
from mahal.tables import cells

Advance = Callable[[], None]
SHOWN_ROWS = 20
SHOWN_EPISODES = 10
SHOWN_NOTES = 4


@contextmanager
def progress(steps: Sequence[str]) -> Iterator[Advance]:
    """Show a progress bar while the block runs, if standard error is a terminal.

    Yield a function to call after each of the `steps`.
    """
    if not sys.stderr.isatty():
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TimeElapsedColumn

    columns = SpinnerColumn(), "{task.description}", BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(steps[0], total=len(steps))
        remaining = iter(steps[1:])
        yield lambda: bar.update(task, advance=1, description=next(remaining, steps[-1]))


def show_notes(notes: Iterable[Note]) -> None:
    """Print the notes on standard error, with options spelled as flags. Routine ones past the first few are counted."""
    ordered = by_urgency(tuple(notes))
    n_shown = max(SHOWN_NOTES, sum(not note.is_routine for note in ordered))
    for note in ordered[:n_shown]:
        message = note.with_remedy(note.spelled_remedy(as_flag))
        print("Note:", _printable(message), file=sys.stderr)
    if ordered[n_shown:]:
        rest = counted(len(ordered) - n_shown, "routine note")
        print(f"Note: JSON and the report have {rest} more, on how the data was handled.", file=sys.stderr)


def show_scores(scores: Scores) -> None:
    """Print the farthest rows, or the worst episodes of a series, and then the notes."""
    if scores.episodes is None:
        _show_rows(scores)
    else:
        _show_episodes(scores)
    show_notes(scores.notes)


def show_evaluation(result: Evaluation) -> None:
    """Print what each alpha catches and costs, and a series' first incidents."""
    document = result.to_document()
    print(f"{evaluation.headline(document)}. {evaluation.ranking(document)}")
    for lines in list(evaluation.alpha_lines(document)), list(evaluation.incident_lines(document, SHOWN_EPISODES)):
        if lines:
            _show_table(lines[0], (line.values() for line in lines))


def _show_episodes(scores: Scores) -> None:
    top = scores.options.top
    lines = [each.in_words() for each in worst(scores, SHOWN_EPISODES if top is None else top)]
    print(f"{headline(scores)}. {chance(scores)}")
    if lines:
        _show_table(lines[0], (line.values() for line in lines))
    if len(lines) < len(scores.episodes or ()):
        print(f"These are the worst {len(lines):,}. See more with --top, or write them all with -o scores.xlsx.")


def _show_rows(scores: Scores) -> None:
    n_flagged = scores.n_outliers
    top = scores.options.top
    rows = scores.farthest(SHOWN_ROWS if top is None else top)
    print(f"{n_flagged:,} of {scores.n_rows:,} rows flagged at alpha {scores.alpha:g} ({scores.cutoff}).")
    if len(rows):
        given_labels = {"id": scores.id, "group": scores.group}
        labels: dict[str, Any] = {name: column for name, column in given_labels.items() if column is not None}
        result_names = "distance", "p-value", "why"
        taken_names = scores.row_word, *labels, *result_names
        labels |= scores.kept_columns(taken_names, None, "text")
        lines = []
        for row, explained, at in explained_in_turn(scores, rows):
            numbers = f"{scores.distance_squared[row] ** 0.5:.4g}", f"{scores.p_value[row]:.2g}"
            row_labels = [next(cells(each[row : row + 1])) for each in labels.values()]
            lines.append((scores.row_number(row), *row_labels, *numbers, explained.reason(at)))
        _show_table((scores.row_word, *labels, *result_names), lines)
    if len(rows) < n_flagged:
        print(f"These are the farthest {len(rows):,}. See more with --top, or write every row with -o scores.csv.")


def _show_table(names: Iterable[str], lines: Iterable[Iterable[object]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(*(Column(Text(_printable(name)), overflow="fold") for name in names), box=box.SIMPLE_HEAD)
    for line in lines:
        table.add_row(*(Text(_printable("" if cell is None else str(cell))) for cell in line))
    Console().print(table)


def escape_controls(document: str) -> str:
    """Escape every control character but the line feed. The escapes are JSON's, so JSON keeps its meaning."""
    return "".join(each if each.isprintable() or each == "\n" else json.dumps(each)[1:-1] for each in document)


def _printable(text: str) -> str:
    """Escape the control characters in users' text, which would otherwise command the terminal."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
