"""Make temporary folders for users' cells, which can be found and removed after their process has been killed.

A process locks its folder for as long as it uses it. The system releases the lock however the process ends.
"""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from mahal.errors import StorageError

PREFIX = "mahal-scratch-"
_in_use: set[Path] = set()


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Make a private temporary folder, and remove it at the end of the block."""
    folder = Path(tempfile.mkdtemp(prefix=PREFIX))
    with ExitStack() as stack:
        with suppress(OSError):  # Where no lock can be taken, nobody takes the folder for abandoned either.
            stack.enter_context(_lock(folder, wait=True))
        _in_use.add(folder)
        stack.callback(_in_use.discard, folder)
        stack.callback(_remove, folder)
        yield folder


def remove_abandoned_folders() -> None:
    """Remove the scratch folders of this user's processes that have ended."""
    with suppress(OSError):
        for folder in list(Path(tempfile.gettempdir()).glob(f"{PREFIX}*")):
            with suppress(OSError):
                # An empty folder may be so new that its process has yet to lock it.
                if any(folder.iterdir()):
                    with _lock(folder, wait=False):
                        _remove(folder)


def remove_own_folders() -> None:
    """Remove the scratch folders that this process is using, because it is about to end abruptly."""
    for folder in list(_in_use):
        _remove(folder)


def storage_error(subject: str, cause: OSError, remedy: str = "") -> StorageError:
    """Return the error which says that `subject` could not be kept in a temporary file."""
    reason = os.strerror(cause.errno) if cause.errno else str(cause)  # Without the file's path.
    return StorageError(
        f"{subject} could not be kept in a temporary file: {reason}. "
        f"Free some space in the temporary folder, or set TMPDIR to a larger one that is writable. {remedy}".strip()
    )


@contextmanager
def _lock(folder: Path, *, wait: bool) -> Iterator[None]:
    """Lock a folder. Raise OSError for a link, another user's folder, or a lock that cannot be had."""
    if sys.platform == "win32":
        raise OSError("Windows cannot lock a folder")
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        if os.fstat(descriptor).st_uid != os.geteuid():
            raise PermissionError(folder)
        fcntl.flock(descriptor, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


def _remove(folder: Path) -> None:
    with suppress(OSError):
        for file in folder.iterdir():
            if not file.is_symlink():
                os.truncate(file, 0)  # A removed file keeps its space while a failed writer has it open.
    shutil.rmtree(folder, ignore_errors=True)
