"""Which character separates the cells of a text table."""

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


def split(lines: Iterable[str], delimiter: str, n_above: Callable[[], int]) -> Iterator[list[str]]:
    """`n_above` counts the lines of the file that come before these."""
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
    """The one that splits the most lines evenly. A comma loses a tie, since it may also be in numbers."""
    if options.delimiter:
        return _checked(options.delimiter)
    bare = [line for line in _QUOTED.sub(_placeholder, "".join(lines)).splitlines() if line.strip()]
    # Prose above or below the table must not outvote it.
    with_digits = list(filter(_DIGIT.search, bare))
    voters = with_digits if len(with_digits) > 2 else bare
    last = voters[len(voters) // 2 :][-30:]

    def evenness(delimiter: str) -> int:
        counts = Counter(line.count(delimiter) for line in last)
        return max((n for count, n in counts.items() if count), default=0)

    best = max("\t;|,", key=evenness)
    if best == "," and _is_one_column(bare, options):
        return ";"
    if 2 * evenness(best) >= len(last):
        return best
    spaced = all(spelling.kind(line) == "text" for line in last)
    words = [word for line in last for word in line.split()]
    return " " if spaced and 2 * sum(spelling.kind(word) == "number" for word in words) >= len(words) else best


def _placeholder(cell: re.Match[str]) -> str:
    return "x1" if _DIGIT.search(cell[0]) else "x"


def _is_one_column(lines: Sequence[str], options: ReadOptions) -> bool:
    """A lone name above numbers such as 1,5."""
    said = options.decimal == "comma" or ("," not in lines[0] and spelling.kind(lines[0]) != "missing")
    return said and all(spelling.kind(line) != "text" for line in lines[1:] or lines)


def _checked(given: str) -> str:
    delimiter = _NAMED.get(given, given)
    if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0':
        raise InvalidOptionError(
            f"delimiter={quoted(given)} cannot separate cells. Give one character, tab or semicolon."
        )
    return delimiter
