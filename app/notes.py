"""What a caller should know about a result."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Note:
    """`code` is stable. `message` says in plain words what was done and what to do next."""

    code: str
    message: str
    columns: tuple[str, ...] = ()
