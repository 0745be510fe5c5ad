"""Find the parts of a workbook in its zip archive."""

import io
import posixpath
import zipfile
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple
from xml.etree.ElementTree import fromstring

from mahal.errors import UnsupportedFormatError
from mahal.tables.options import Limits
from mahal.tables.workbook import markup, time_formats
from mahal.tables.workbook.markup import NumberFormat

# These say nothing of how a number is shown: General and Text, by their numbers and by their codes.
_NO_FORMATS = (0, 49, "", "General", "@")


class Tab(NamedTuple):
    """Names a worksheet, and the part of the archive that has its cells."""

    title: str
    part: str
    is_visible: bool


class Book:
    """Lists a workbook's worksheets, and unzips each part only when it is needed. It refuses zip bombs."""

    def __init__(self, body: bytes, limits: Limits) -> None:
        self.limits = limits
        self.n_bytes = len(body)
        self._archive = zipfile.ZipFile(io.BytesIO(body))
        self._sizes = {member.filename: member.file_size for member in self._archive.infolist()}
        if "[Content_Types].xml" not in self._sizes or "xl/workbook.bin" in self._sizes:
            raise UnsupportedFormatError(
                "The input is a zip archive, but not an xlsx workbook. Send the table itself, as xlsx or CSV."
            )
        self._check_unzipped(sum(self._sizes.values()))
        main = dict(self._relations("").values()).get("officeDocument", "xl/workbook.xml")
        relations = self._relations(main)
        self._parts = {"sharedStrings": "xl/sharedStrings.xml", "styles": "xl/styles.xml"} | dict(relations.values())
        workbook = fromstring(self.read(main))
        self.counts_from_1904 = any(each.get("date1904") in ("1", "true") for each in workbook)
        self.tabs = []
        for sheet in workbook.iterfind("{*}sheets/*"):
            relation = next((value for name, value in sheet.items() if name.endswith("}id")), None)
            kind, part = relations.get(relation, ("", ""))
            if kind == "worksheet":
                self.tabs.append(Tab(sheet.attrib["name"], part, sheet.get("state", "visible") == "visible"))
        if not self.tabs:
            raise ValueError("it has no worksheet")
        self._check_unzipped(sum(self._sizes[tab.part] for tab in self.tabs))  # They might all name the same part.

    def read(self, part: str) -> bytes:
        return self._archive.read(part)

    @cached_property
    def strings(self) -> list[str]:
        """Return the texts that the cells of all sheets share."""
        part = self._parts["sharedStrings"]
        return markup.shared_strings(self.read(part)) if part in self._sizes else []

    @cached_property
    def longest_string(self) -> int:
        return max(map(len, self.strings), default=0)

    @cached_property
    def formats(self) -> list[NumberFormat]:
        """Return the number format of each style."""
        part = self._parts["styles"]
        return markup.style_formats(self.read(part)) if part in self._sizes else []

    @cached_property
    def time_styles(self) -> dict[int, int]:
        """Return the kind of time for each style that shows one."""
        kinds = enumerate(map(time_formats.kind_of, self.formats))
        return {style: kind for style, kind in kinds if kind != time_formats.NUMBER}

    def _check_unzipped(self, size: int) -> None:
        self.limits.check_expansion(self.n_bytes, size, "The unzipped workbook")

    def _relations(self, part: str) -> dict[str | None, tuple[str, str]]:
        """Return the kinds and the names of the parts that a part refers to, by their ids."""
        folder, name = posixpath.split(part)
        listing = posixpath.join(folder, "_rels", f"{name}.rels")
        found = {}
        for relation in fromstring(self.read(listing)) if listing in self._sizes else ():
            kind = posixpath.basename(relation.get("Type", ""))
            target = posixpath.normpath(posixpath.join(folder, relation.get("Target", ""))).lstrip("/")
            if target in self._sizes:
                found[relation.get("Id")] = kind, target
        return found


def number_formats(body: bytes, limits: Limits, tab: Tab, sheet_rows: Sequence[int]) -> list[dict[int, NumberFormat]]:
    """Return for each of these sheet rows the formats of its cells that have one, by their columns' positions."""
    book = Book(body, limits)
    by_style = {str(style): code for style, code in enumerate(book.formats) if code not in _NO_FORMATS}
    found: dict[int, dict[int, NumberFormat]] = {number - 1: {} for number in sheet_rows}
    last = max(found, default=-1)
    for row, column, cell in markup.cells(book.read(tab.part)) if by_style else ():
        if row > last:
            break
        if row in found and (code := by_style.get(cell.get("s", "0"))):
            found[row][column] = code
    return [found[number - 1] for number in sheet_rows]
