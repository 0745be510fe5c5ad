"""Set how long the registry waits for its database, and how far behind it may fall."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Timing:
    """The registry's intervals and timeouts. docs/storage.md states what follows from them."""

    # The time between looks for other processes' writes.
    poll_seconds: float = 0.25
    # The longest waits for a lock on the database.
    read_seconds: float = 1.0
    write_seconds: float = 5.0
    # The longest wait for any answer from PostgreSQL.
    silence_seconds: float = 4.0
    # A process that has missed more writes than this reloads its models.
    logged_writes: int = 10_000


DEFAULT_TIMING = Timing()
