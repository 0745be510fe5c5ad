"""Find where the table begins in a sheet of cells, below any preamble and the rows of its header."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from mahal.errors import InvalidOptionError, Place, UnusableDataError
from mahal.notes import Note
from mahal.tables.block import SAMPLE, Block, Row, filled, is_blank, is_comment, text_at, text_of
from mahal.tables.header import describes_columns, has_numbers_as_names, is_name, is_units, join_names, may_be_names
from mahal.tables.options import ReadOptions

# The layout is judged from this many rows at the top.
HEAD = 120
# If those end before the data begins, it takes this many: room for a preamble with a line for each column allowed.
LONG_HEAD = 12_000
# The long head ends sooner in a wide table, as each of its cells is a Python object.
LONG_HEAD_CELLS = 2**18
SKIP_ROWS = "If the table begins further down, pass over the rows above its header with skip_rows=."


@dataclass(frozen=True)
class Layout:
    """Says where a sheet's data begins and what its columns are.

    `start` is the first row of data. `names` is empty without a header, and has '' for a blank name.
    """

    start: int
    width: int
    names: tuple[str, ...]
    block: Block
    # An empty line in a table of one column is a missing value.
    one_column: bool
    notes: tuple[Note, ...]
    # The rows above the data, and the position among them of the first with names, which joined files repeat.
    preamble: Sequence[Row] = ()
    header_at: int | None = None

    @cached_property
    def fewest_cells(self) -> int:
        """Return how many cells a row must have. It may omit its last ones only if they are not numeric."""
        return max((at + 1 for at in self.block.numeric if at < self.width), default=0)


def ragged_row(number: int, where: str, n_cells: int, layout: Layout) -> UnusableDataError:
    """Return the error for a row that has too few or too many cells."""
    return UnusableDataError(
        f"{where.capitalize()} has {n_cells:,} cells, but the table has {layout.width:,} columns. Give "
        f"every row a cell for each column, and put quotes around cells that hold the delimiter. {SKIP_ROWS}",
        [Place(number)],
    )


def nothing_left(options: ReadOptions) -> InvalidOptionError:
    """Return the error for a `skip_rows` that passes over the whole sheet."""
    return InvalidOptionError(f"Nothing is left after skip_rows={options.skip_rows}. Count the rows above the header.")


def reaches_data(head: Sequence[Row], later: Sequence[Row], options: ReadOptions) -> bool:
    """Tell whether the first rows end with numbers in every column in which some later rows have them."""
    wanted = set(Block(later, options.missing).numeric)
    return bool(wanted) and wanted <= set(Block(head, options.missing).numeric)


def find_layout(head: Sequence[Row], options: ReadOptions) -> Layout:
    """Find the header and the first row of data among the first rows of a sheet."""
    block = Block(head, options.missing)
    used = [at for at, row in enumerate(head) if not is_blank(row)]
    header, has_numeric_names = (
        (range(0), False) if options.header is False else _find_header(head, used, block, options)
    )
    if header:
        start = _end_of_descriptions(head, used, header, block)
    else:
        # Only titles are skipped. A row with a mistyped number is data, to be reported as such.
        start = next((at for at in used if not _is_preamble(head[at], block)), len(head))
    data = [at for at in used if at >= start and (not is_comment(head[at]) or block.is_data(head[at]))]
    rows = [head[at] for at in data]
    names = _names(head[header.start : start], len(header), rows) if header else []
    width = len(names) or max(map(len, rows[:1] or head), default=0)
    if options.columns:
        n_given = len(options.columns)
        is_rest_blank = all(is_blank(row[n_given:]) for row in [names, *rows])
        names = list(options.columns)
        if is_rest_blank:
            names += [""] * (width - n_given)

    notes = []
    n_skipped = sum(at < start and at not in header for at in used)
    if n_skipped:
        finding = f"Rows of titles or units above the data are skipped: {n_skipped}."
        notes.append(Note("skipped_rows", finding, n_rows=n_skipped))
    if has_numeric_names and options.header is None:
        finding = "A row of numbers is read as column names."
        notes.append(Note("header", finding, remedy="If it is data, say {header=false}."))
    one_column = width == 1 or (len(block.numeric) == 1 and all(len(filled(row)) == 1 for row in rows))
    if data and not one_column:
        start = data[0]
    return Layout(
        start, width, tuple(names), block, one_column, tuple(notes), head[:start], header.start if header else None
    )


def _end_of_descriptions(head: Sequence[Row], used: list[int], header: range, block: Block) -> int:
    """Return the row after the header and after any rows below it that describe the columns, as with units."""
    end = header.stop
    for at in used[used.index(header[-1]) + 1 : -1]:
        if describes_columns(head[at], block, follows_another=end > header.stop):
            end = at + 1
        elif not is_comment(head[at]):
            break
    return end


def _is_preamble(row: Row, block: Block) -> bool:
    """Tell whether a row is a title, or a detail such as `Serial,12`: too short, with a word for a number."""
    kinds = block.kinds(row)
    return block.is_title(row) or (kinds[:1] == ["text"] and len(row) <= block.numeric[-1] and is_name(row[0]))


def _find_header(head: Sequence[Row], used: list[int], block: Block, options: ReadOptions) -> tuple[range, bool]:
    """Return the rows that name the columns, and whether one of them has numbers as names.

    `used` are the positions of the rows that are not blank.
    """
    candidates, numbered = _candidates(head, used, block)
    has_skip_rows = options.skip_rows is not None
    is_promised = options.header or (has_skip_rows and used and "text" in block.kinds(head[used[0]]))
    first = next((at for at in used if at in candidates or not block.is_title(head[at])), None)
    if is_promised and first is not None and (has_skip_rows or not candidates):
        best = first
        candidates = [first, *(at for at in candidates if at > first)]
    elif not candidates:
        return range(0), False
    elif not block.numeric:
        best = max(candidates, key=lambda at: len(filled(head[at])))
    else:
        best = _best_candidate(head, candidates, numbered, block)

    header = range(best, best + 1)
    if block.numeric:
        header = _extend_header(head, header, used, candidates, block)
    return header, any(at in header for at in numbered)


def _extend_header(head: Sequence[Row], header: range, used: list[int], candidates: list[int], block: Block) -> range:
    """Add neighbouring rows to the header for as long as more columns then have a name of their own."""

    def n_named(rows: range) -> int:
        return len(set(join_names(head[rows.start : rows.stop])[: block.width]) - {""})

    while True:
        names = join_names(head[header.start : header.stop])
        above = header.start - 1
        below = header.stop
        choices = [header]
        if below in candidates or (len(header) > 1 and below in used and _names_the_index(head[below], names)):
            adds_only_units = is_units(head[below]) and _names_every_column(names, block, 1)
            if not adds_only_units:
                choices.append(range(header.start, below + 1))
        if above in candidates and not text_at(head[above], 0).endswith(":") and len(head[above]) <= len(names):
            choices.append(range(above, below))
        best = max(choices, key=n_named)  # In a tie, the header stays as it is.
        if best is header:
            return header
        header = best


def _candidates(head: Sequence[Row], used: list[int], block: Block) -> tuple[list[int], list[int]]:
    """Return the rows above the data that may hold names, and those of them that have numbers as names."""
    if not block.numeric:
        return [at for at in used[:11] if may_be_names(head[at], block)], []
    found: list[int] = []
    numbered: list[int] = []
    resume = 0  # The search passes over the rows before this one, which are details of a preamble.
    for count, at in enumerate(used):
        row = head[at]
        follows_candidate = bool(found) and found[-1] == at - 1
        above = head[at - 1] if follows_candidate else ()
        if at < resume or (found and block.has_code(row) and not block.is_data(row)):
            continue
        below = [head[other] for other in used[count + 1 : count + 1 + SAMPLE]]
        if may_be_names(row, block):
            found.append(at)
        elif is_comment(row) and not block.has_code(row):
            continue
        elif (
            len(numbered) < 3
            and not _names_every_column(above, block)
            and has_numbers_as_names(row, above, below, block)
        ):
            found.append(at)
            numbered.append(at)
        elif block.is_data(row):
            follows_full_header = _names_every_column(above, block) and len(block.numeric) > 1
            resume = 0 if follows_full_header else _next_header(head, at, block)
            if not resume or any(head[other] == head[resume] for other in found):
                break
    return found, numbered


def _next_header(head: Sequence[Row], at: int, block: Block) -> int:
    """Return the position of a header below the row `at`, which only looks like data, or 0 if there is none.

    Details such as `Serial,12` may pass for data. They are fewer than its rows, and a header follows them. Unless a gap
    comes before that header, they must also have fewer cells than the data.
    """
    rows = range(at, (len(head) + at) // 2)
    after = next((other for other in rows if not _is_detail(head[other], block)), at)
    if len(block.numeric) < 2 or not may_be_names(head[after], block):
        gap = next((other for other in rows if is_blank(head[other])), len(head))
        after = next((other for other in range(gap, len(head)) if not is_blank(head[other])), 0)
    row = head[after]
    is_header = set(block.kinds(row)) == {"text"} and _names_every_column(row, block) and not block.has_code(row)
    return after if is_header else 0


def _is_detail(row: Row, block: Block) -> bool:
    """Tell whether a row is like `Serial,12`: it begins with a word, and has fewer cells than the data."""
    return 0 < len(filled(row)) < len(block.used) and is_name(row[0]) and not block.has_code(row)


def _best_candidate(head: Sequence[Row], candidates: list[int], numbered: list[int], block: Block) -> int:
    """Return the row with the most names. Among equals, it is the first of the adjacent ones nearest to the data."""

    def merit(place: tuple[int, int]) -> tuple[bool, int, int]:
        count, at = place
        row = head[at]
        names = {text for text in filled(row[: block.width]) if at in numbered or is_name(text)}
        n_details = 0 if at in numbered else sum(block.kind(cell) == "number" for cell in row[block.width :])
        is_key = text_at(row, 0).endswith(":")
        run = at - count  # Adjacent candidates share this number, and later runs have a higher one.
        return not is_comment(row), len(names) - n_details - is_key, run

    _, best = max(enumerate(candidates), key=merit)
    # Repeated names must not hand the header to the row of units below it.
    is_below_names = best - 1 in candidates and len(filled(head[best - 1])) >= len(filled(head[best]))
    cells = [text_at(head[best], at) for at in block.numeric] or head[best]
    return best - 1 if is_below_names and is_units(cells) else best


def _names_every_column(row: Row, block: Block, first: int = 0) -> bool:
    """Tell whether each numeric column from `first` on has a name of its own. Those before it may be an index."""
    names = [text_at(row, at) for at in block.numeric if at >= first and (at or text_at(row, 0))]
    return bool(row) and all(names) and len(set(names)) == len(names)


def _names_the_index(row: Row, names: Sequence[str]) -> bool:
    """Tell whether a row has names only where the header has none, as pandas writes its index's name."""
    return all(is_name(cell) and not text_at(names, at) for at, cell in enumerate(row) if text_of(cell))


def _names(above: Sequence[Row], n_header: int, rows: Sequence[Row]) -> list[str]:
    """Return the columns' names from the rows `above` the data, of which the first `n_header` are the header."""
    names = join_names(above[:n_header])
    # NumPy writes its header as a comment, and others mark each row of theirs.
    if is_comment(above[0]) or (len(above) > 1 and all(text_at(row, 0).startswith("#") for row in above)):
        names[0] = names[0].lstrip("# ")
    if rows and all(len(row) == len(names) + 1 and text_of(row[-1]) for row in rows[:3]):
        # R writes no name, and no delimiter, above its row names.
        labels = [text_of(row[0]) for row in rows[:SAMPLE]]
        are_row_numbers = labels == [str(count + 1) for count in range(len(labels))]
        if len(rows) > 1 and (are_row_numbers or all(map(is_name, labels))):
            names.insert(0, "")
    return names
