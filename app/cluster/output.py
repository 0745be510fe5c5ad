"""A folder of scores, which appears whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import orjson

from mahal.errors import InvalidOptionError, quoted

# Readers of Parquet folders pass over this name. The file holds the summary, which lists the other `files`.
SUMMARY = "_SUCCESS"


@dataclass(frozen=True)
class Output:
    """`folder` is a resolved path, so it means the same to every worker."""

    folder: Path
    overwrite: bool = False

    def require_apart_from(self, source: Path) -> None:
        source = source.resolve()
        if self.folder.is_relative_to(source) or source.is_relative_to(self.folder):
            raise self._refusal("overlaps the input, so scores would be read as data. Write to a folder beside it")

    def require_free(self) -> None:
        if not self.folder.exists():
            return
        if not self.folder.is_dir():
            raise self._refusal("is a file, and --cluster writes a folder. Choose another path")
        if os.path.ismount(self.folder) or self.folder == Path.cwd():
            raise self._refusal("is in use and cannot be replaced. Name a new folder inside it")
        names = {each.name for each in self.folder.iterdir()}
        if names - self._earlier_scores():
            raise self._refusal("holds files that are not earlier scores, so it is never replaced. Choose another path")
        if names and not self.overwrite:
            raise self._refusal("holds earlier scores. Replace them with --overwrite, or choose another path")

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """A hidden folder, which takes the output's place if the block succeeds."""
        draft, old = (self.folder.with_name(f".mahal-{uuid.uuid4().hex}") for _ in range(2))
        try:
            draft.mkdir()
        except OSError as error:
            raise self._refusal(f"cannot be written: {error.strerror}. Choose another path") from error
        try:
            yield draft
            self.require_free()  # Hours may have passed.
            if self.folder.exists():
                self.folder.rename(old)
            draft.rename(self.folder)
        except BaseException:
            if old.exists():
                old.rename(self.folder)
            draft.rename(old)  # Tasks that still run can then add no file while it is being removed.
            raise
        finally:
            if not draft.exists():
                shutil.rmtree(old, ignore_errors=True)

    def _earlier_scores(self) -> set[str]:
        try:
            return {SUMMARY, *(each["scores"] for each in orjson.loads((self.folder / SUMMARY).read_bytes())["files"])}
        except (OSError, ValueError, LookupError, TypeError):
            return set()

    def _refusal(self, reason: str) -> InvalidOptionError:
        return InvalidOptionError(f"The output {quoted(self.folder, 200)} {reason}.")
