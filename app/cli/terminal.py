"""Output for people: the flagged rows or the episodes and why, notes, and progress."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from mahal import Scores
from mahal.notes import Note
from mahal.report.episodes import chance, headline, worst
from mahal.report.findings import explained_in_turn
from mahal.tables import cells

Advance = Callable[[], None]
SHOWN_ROWS, SHOWN_EPISODES = 20, 10


@contextmanager
def progress(steps: Sequence[str]) -> Iterator[Advance]:
    """A bar on a terminal's standard error, which goes when the work is done. Call the result after each step."""
    if not sys.stderr.isatty():
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TimeElapsedColumn

    columns = SpinnerColumn(), "{task.description}", BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task, remaining = bar.add_task(steps[0], total=len(steps)), iter(steps[1:])
        yield lambda: bar.update(task, advance=1, description=next(remaining, steps[-1]))


def show_notes(notes: Iterable[Note]) -> None:
    for note in notes:
        print("Note:", _printable(note.message), file=sys.stderr)


def show_scores(scores: Scores) -> None:
    (_show_rows if scores.episodes is None else _show_episodes)(scores)
    show_notes(scores.notes)


def _show_episodes(scores: Scores) -> None:
    top = scores.options.top
    lines = [each.in_words() for each in worst(scores, SHOWN_EPISODES if top is None else top)]
    print(f"{headline(scores)}. {chance(scores)}")
    if lines:
        _show_table(lines[0], (line.values() for line in lines))
    if len(lines) < len(scores.episodes or ()):
        print(f"These are the worst {len(lines):,}. See more with --top, or write them all with -o scores.xlsx.")


def _show_rows(scores: Scores) -> None:
    n_flagged, top = scores.n_outliers, scores.options.top
    rows = scores.farthest(SHOWN_ROWS if top is None else top)
    print(f"{n_flagged:,} of {scores.n_rows:,} rows flagged at alpha {scores.alpha:g} ({scores.cutoff}).")
    if len(rows):
        labels: dict[str, Any] = {
            name: each for name, each in (("id", scores.id), ("group", scores.group)) if each is not None
        }
        own = scores.row_word, *labels, "distance", "p-value", "why"
        labels |= scores.kept_columns(own, None, "text")
        lines = []
        for row, explained, at in explained_in_turn(scores, rows):
            numbers = f"{scores.distance_squared[row] ** 0.5:.4g}", f"{scores.p_value[row]:.2g}"
            own_labels = [next(cells(each[row : row + 1])) for each in labels.values()]
            lines.append((scores.row_number(row), *own_labels, *numbers, explained.reason(at)))
        _show_table((own[0], *labels, *own[-3:]), lines)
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


def harmless(document: str) -> str:
    """Its lines with control characters escaped. The escapes are JSON's, so that JSON keeps its meaning."""
    return "".join(each if each.isprintable() or each == "\n" else json.dumps(each)[1:-1] for each in document)


def _printable(text: str) -> str:
    """Control characters in users' text would otherwise command the terminal."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
