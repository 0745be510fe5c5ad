"""List the files that make up a folder's table, and the columns that their paths add to it."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from dask.utils import natural_sort_key

from mahal.errors import UnreadableError, quoted

_SUFFIXES = {".parquet", ".parq", ".pq"}
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


class File(NamedTuple):
    """A Parquet file, with the `keys` that Hive-style folders such as site=north add to its rows as columns."""

    path: Path
    keys: dict[str, str | None]


def parquet_files(source: Path) -> list[File]:
    """List a folder's Parquet files in the order of their rows: by name, with part.2 before part.10."""
    if not source.exists():
        raise UnreadableError(
            f"There is no {quoted(source, 200)}. Name a folder of Parquet files that every worker has mounted."
        )
    source = source.resolve()  # Workers have working directories of their own.
    paths = list(_walk(source, set())) if source.is_dir() else [source]
    if not paths:
        raise UnreadableError(f"The folder {quoted(source, 200)} has no Parquet files. Name one that has.")
    return [File(path, _keys(path, source)) for path in paths]


def _keys(file: Path, source: Path) -> dict[str, str | None]:
    """Return the names and values in the `name=value` folders between the source and the file."""
    folders = file.relative_to(source).parts[:-1]
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder[1:])
    return {unquote(name): None if value == _NO_VALUE else unquote(value) for name, value in pairs}


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """Yield the Parquet files below a folder, passing over names that begin with a dot or an underscore."""
    seen.add(folder.resolve())  # A link back to a folder must not repeat its rows.
    for entry in sorted(folder.iterdir(), key=lambda each: (natural_sort_key(each.name), each.name)):
        if entry.name.startswith((".", "_")):
            continue
        if not entry.is_dir():
            if _is_parquet(entry):
                yield entry
        elif entry.resolve() not in seen:
            yield from _walk(entry, seen)


def _is_parquet(file: Path) -> bool:
    """Recognise a Parquet file by its extension, or by its first bytes if it has none, as Hive's files do."""
    if file.suffix or not file.is_file():
        return file.suffix.lower() in _SUFFIXES
    with file.open("rb") as content:
        return content.read(4) == b"PAR1"
