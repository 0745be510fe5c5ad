"""Find which character separates the cells of a text table, and split lines by it."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from mahal.errors import InvalidOptionError, UnreadableError, quoted
from mahal.tables import spelling
from mahal.tables.options import ReadOptions

_NAMED = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": " ", "bar": "|", "pipe": "|"}
# Where spaces separate cells, the sign of a comment must stay with its first word.
_COMMENT = re.compile(r'^# +([^ "]+)')
_DIGIT = re.compile(r"\d")
_QUOTED = re.compile(r'"[^"]*"')


def split_cells(lines: Iterable[str], delimiter: str, n_above: Callable[[], int]) -> Iterator[list[str]]:
    """Yield the cells of each row. `n_above` counts the file's lines before these, for an error's message."""
    if delimiter == " ":
        lines = (_COMMENT.sub(r'"# \1"', line.strip()) for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        yield from reader
    except csv.Error as error:
        raise UnreadableError(
            f"The text cannot be split into cells at line {n_above() + reader.line_num} ({error}). "
            "Check that every quote is closed."
        ) from None


def find_delimiter(lines: Sequence[str], options: ReadOptions) -> str:
    """Return the delimiter that splits the most lines evenly. A comma loses a tie, as numbers may hold one."""
    if options.delimiter:
        return _checked(options.delimiter)
    unquoted = [line for line in _QUOTED.sub(_placeholder, "".join(lines)).splitlines() if line.strip()]
    # Prose above or below the table must not outvote it.
    with_digits = list(filter(_DIGIT.search, unquoted))
    voters = with_digits if len(with_digits) > 2 else unquoted
    last = voters[len(voters) // 2 :][-30:]

    def evenness(delimiter: str) -> int:
        """Count the lines that agree on how many of this delimiter they have."""
        counts = Counter(line.count(delimiter) for line in last)
        return max((n for count, n in counts.items() if count), default=0)

    best = max("\t;|,", key=evenness)
    if best == "," and _is_one_column(unquoted, options):
        return ";"
    if 2 * evenness(best) >= len(last):
        return best
    if any(spelling.kind(line) != "text" for line in last):  # A whole line is one number, so spaces separate nothing.
        return best
    words = [word for line in last for word in line.split()]
    n_numbers = sum(spelling.kind(word) == "number" for word in words)
    return " " if 2 * n_numbers >= len(words) else best


def _placeholder(cell: re.Match[str]) -> str:
    """Return a stand-in for a quoted cell, which has no delimiter, and has a digit if the cell does."""
    return "x1" if _DIGIT.search(cell[0]) else "x"


def _is_one_column(lines: Sequence[str], options: ReadOptions) -> bool:
    """Tell whether the commas are decimal marks, as with a lone name above numbers such as 1,5."""
    may_be_decimal = options.decimal == "comma" or ("," not in lines[0] and spelling.kind(lines[0]) != "missing")
    return may_be_decimal and all(spelling.kind(line) != "text" for line in lines[1:] or lines)


def _checked(given: str) -> str:
    """Return the character that the option `delimiter` names. Raise if it cannot be one."""
    delimiter = _NAMED.get(given, given)
    if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0':
        raise InvalidOptionError(
            f"delimiter={quoted(given)} cannot separate cells. Give one character, tab or semicolon."
        )
    return delimiter
