"""Write a folder of scores so that it appears whole or not at all."""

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
    """The folder that the scores go to. Its path is resolved, so it means the same to every worker."""

    folder: Path
    overwrite: bool = False

    def require_apart_from(self, source: Path) -> None:
        """Raise if the folder lies inside the input, or the input inside it."""
        source = source.resolve()
        if self.folder.is_relative_to(source) or source.is_relative_to(self.folder):
            raise self._refusal("overlaps the input, so scores would be read as data. Write to a folder beside it")

    def require_free(self) -> None:
        """Raise unless the folder is absent, is empty, or holds only earlier scores that may be overwritten."""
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
        """Yield a hidden folder to write to, which takes the output's place if the block succeeds."""
        draft = self._new_hidden_path()
        trash = self._new_hidden_path()
        try:
            draft.mkdir()
        except OSError as error:
            raise self._refusal(f"cannot be written: {error.strerror}. Choose another path") from error
        try:
            yield draft
            self.require_free()  # Hours may have passed.
            if self.folder.exists():
                self.folder.rename(trash)
            draft.rename(self.folder)
        except BaseException:
            if trash.exists():
                trash.rename(self.folder)
            draft.rename(trash)  # Tasks that still run can then add no file while it is being removed.
            raise
        finally:
            if not draft.exists():
                shutil.rmtree(trash, ignore_errors=True)

    def _new_hidden_path(self) -> Path:
        return self.folder.with_name(f".mahal-{uuid.uuid4().hex}")

    def _earlier_scores(self) -> set[str]:
        """Return the names of the files that an earlier run wrote here, according to its summary."""
        try:
            summary = orjson.loads((self.folder / SUMMARY).read_bytes())
            return {SUMMARY, *(each["scores"] for each in summary["files"])}
        except (OSError, ValueError, LookupError, TypeError):
            return set()

    def _refusal(self, reason: str) -> InvalidOptionError:
        return InvalidOptionError(f"The output {quoted(self.folder, 200)} {reason}.")
