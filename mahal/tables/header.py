"""Recognize the rows above a block of data that name its columns or describe them."""

import re
from collections.abc import Sequence
from itertools import pairwise

from mahal.tables import spelling
from mahal.tables.block import Block, Row, filled, is_comment, text_at, text_of

_UNIT = re.compile(
    r"[\[(].*[\])]|[^\s\d]\S{0,7}/\S{1,8}|[%‰°$€£].{0,3}|-|deg ?\w?|units?"
    r"|[kcmµμnMGh]?(?:m[23²³]?|g|s|[lL]|Pa|bar|V|A|Wh?|Hz|J|Nm?|B|mol)|[CFKht]"
    r"|(?i:psi|rpm|pp[mb]|db|sec|min|lbs?|ft|in|mph|mmhg|usd|eur|gbp|pcs|years?|days?|celsius)"
)
_YEAR = re.compile(r"(?:19|20)\d\d")
# A row of five values is in rising or falling order once in 60 times by chance, and one of four once in 12.
_SHORTEST_SCALE = 5


def is_name(cell: object) -> bool:
    """Tell whether a cell has a letter, unlike the dates and numbers among the details above a table."""
    return any(character.isalpha() for character in text_of(cell))


def is_units(row: Row) -> bool:
    """Tell whether every filled cell of a row looks like a unit."""
    return all(map(_UNIT.fullmatch, filled(row)))


def may_be_names(row: Row, block: Block) -> bool:
    """Tell whether a row may be a header, which it is likely to be with text above the numeric columns."""
    numeric = block.numeric
    if not numeric:
        return "text" in map(block.kind, row) and not is_comment(row)
    if is_comment(row) and not 1 < len(row) == numeric[-1] + 1:
        return False
    kinds = block.kinds(row)
    if kinds.count("text") > kinds.count("number"):
        return (kinds[-1] == "text" and len(row) > 1) or not block.is_title(row)
    # No name need stand above the only numeric column, if that is an index or the header is one cell short.
    if numeric == (0,) and not text_of(row[0]):
        return len(row) > 1 and all(map(is_name, row[1:]))
    is_one_cell_short = len(row) == numeric[-1] > 1
    return is_one_cell_short and all(map(is_name, row))


def describes_columns(row: Row, block: Block, follows_another: bool) -> bool:
    """Tell whether a row below the names has units, questions or the like.

    `follows_another` says that such a row is just above it. One word among numbers is a typing error.
    """
    kinds = block.kinds(row)
    if not kinds or "number" in kinds or block.has_code(row):
        return False
    cells = [text_at(row, at) for at in block.numeric]
    if "text" not in kinds:
        # Dashes alone are missing values, unless the row also lacks the labels that data rows have.
        return set(cells) == {"-"} and len(filled(row)) == len(cells) < block.width
    has_word_for_code = any(follows_another or text_at(row, at) for at in block.codes)
    is_lone_remark = len(row) == 1 and len(cells) > 1
    return kinds.count("text") > 1 or is_units(cells) or has_word_for_code or is_lone_remark


def has_numbers_as_names(row: Row, above: Row, below: Sequence[Row], block: Block) -> bool:
    """Tell whether a row of numbers names the columns, because it is unlike the rows `below`.

    Such names are years, a scale such as wavelengths, or 1, 2, 1, 2 under the names of groups in the row `above`.
    """
    cells_below = (text_at(other, at) for other in below for at in block.numeric)
    values = list(filter(None, cells_below))
    if values and len(block.numeric) > 1 and all(_has_unit(text_at(row, at)) for at in block.numeric):
        return not any(map(_has_unit, values))  # As in `400 nm`.
    numbers = _numbers(row)
    if len(numbers) < 2 or not below:
        return False
    texts = [text_of(cell) for cell in row if spelling.kind(cell) == "number"]
    steps = [b - a for a, b in pairwise(numbers)]
    if all(map(_YEAR.fullmatch, texts)) and (min(steps) > 0 or set(steps) == {-1} or len(numbers) > 3):
        n_years_below = sum(_YEAR.fullmatch(text) is not None for text in values)
        return 4 * n_years_below < len(values)

    n_fractions_below = sum("." in text or "," in text for text in values)
    is_whole_above_fractions = all(map(str.isdecimal, texts)) and 2 * n_fractions_below > len(values)
    period = len(set(numbers))
    is_periodic = 1 < period < len(numbers) and numbers[period:] == numbers[:-period]
    if is_periodic and len(filled(above)) > 1:
        return is_whole_above_fractions or text_at(row, 0) in ("", text_at(above, 0))
    return _is_scale(row, numbers, below, block, is_whole_above_fractions)


def _is_scale(
    row: Row, numbers: list[float], below: Sequence[Row], block: Block, is_whole_above_fractions: bool
) -> bool:
    """Tell whether a row's `numbers` rise or fall as a scale does, in a way that the rows below do not explain."""
    steps = [b - a for a, b in pairwise(numbers)]
    is_falling = steps[0] < 0
    if not _is_ordered(numbers, is_falling):
        return False
    are_ordered_below = [_is_ordered(_numbers(other), is_falling) for other in below]
    has_unordered_below = not all(are_ordered_below)
    if numbers == list(range(len(numbers))) and has_unordered_below:  # As pandas numbers its columns.
        return is_whole_above_fractions or not text_of(row[0]) or len(numbers) >= _SHORTEST_SCALE
    if len(numbers) < _SHORTEST_SCALE:
        has_equal_steps = len(numbers) > 2 and len(set(steps)) == 1
        return has_equal_steps and is_whole_above_fractions and _lies_apart(row, below, block)
    unevenness = max(map(abs, steps)) / min(map(abs, steps))
    # Steps that differ only by rounding are no accident, unless they are those of a few small whole numbers.
    is_unlike_data = is_whole_above_fractions or (not any(are_ordered_below) and abs(steps[0]) != 1)
    if has_unordered_below and unevenness < 1.1 and is_unlike_data:
        return True
    return (has_unordered_below or unevenness < 2) and _lies_apart(row, below, block)


def join_names(rows: Sequence[Row]) -> list[str]:
    """Return a name for each column from several rows. A group's name also stands for the blank cells to its right."""
    width = max(map(len, rows))
    parts = [[text_at(row, at) for row in rows] for at in range(width)]
    for left, own in pairwise(parts):
        for level in range(len(rows) - 1):
            left_is_group = set(left[level + 1 :]) - {"", left[level]}
            if not own[level] and own[:level] == left[:level] and left_is_group and any(own[level + 1 :]):
                own[level] = left[level]  # The group to the left spans this column too.
    return [" ".join(dict.fromkeys(filter(None, own))) for own in parts]


def _has_unit(text: str) -> bool:
    return bool(spelling.split_unit(text)[1]) and spelling.kind(text) == "number"


def _numbers(row: Row) -> list[float]:
    """Return the values of the cells that are numbers, with either decimal mark."""
    texts = (spelling.tidied(text_of(cell)) for cell in row)
    found = (spelling.number(text, "comma" if "," in text else "point") for text in texts)
    return [number for number in found if number is not None]


def _is_ordered(numbers: list[float], is_falling: bool) -> bool:
    return numbers == sorted(set(numbers), reverse=is_falling)


def _lies_apart(row: Row, below: Sequence[Row], block: Block) -> bool:
    """Tell whether most cells are further from the values below them than those are from each other."""
    n_apart = 0
    for at in block.numeric:
        own = _numbers([text_at(row, at)])
        others = _numbers([text_at(other, at) for other in below])
        if own and len(others) > 1:
            low, high = min(others), max(others)
            n_apart += not 2 * low - high <= own[0] <= 2 * high - low
    return 2 * n_apart > len(block.numeric)
