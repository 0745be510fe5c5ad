"""Read the header of Weka's ARFF format, which is CSV below a list of its columns."""

import re
from typing import NamedTuple

_RELATION = re.compile(rb"(?:\s*+%[^\r\n]*+)*+\s*+@relation\s", re.IGNORECASE)
_DATA = re.compile(rb"[\r\n][ \t]*+@data[ \t]*+(?:\r\n?|\n|\Z)", re.IGNORECASE)
_ATTRIBUTE = re.compile(r"""[ \t]*+@attribute\s++(?:'([^']*+)'|"([^"]*+)"|([^\s{]++))\s*+(\{?)""", re.IGNORECASE)


class Attributes(NamedTuple):
    """Holds the columns that an ARFF header declares, and the byte at which the rows begin."""

    names: tuple[str, ...]
    # The positions of classes, which may be written as numbers.
    nominal: frozenset[int]
    data_start: int


def find_attributes(body: bytes, start: int) -> Attributes | None:
    """Read the ARFF header at the byte `start`. Return None if the text is not ARFF."""
    data = _DATA.search(body, start) if _RELATION.match(body, start) else None
    if not data:
        return None
    found = list(filter(None, map(_ATTRIBUTE.match, body[start : data.start()].decode().splitlines())))
    names = tuple(each[1] or each[2] or each[3] or "" for each in found)
    return Attributes(names, frozenset(at for at, each in enumerate(found) if each[4]), data.end())
