"""Run the `mahal` command. Each subcommand imports what it needs, so that `--help` answers at once."""

import gc
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from mahal.errors import MahalError


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command that the arguments name, and return its exit status."""
    with _importing():
        from app.cli.arguments import parse

    arguments = parse(sys.argv[1:] if argv is None else argv)
    try:
        if arguments.command == "serve":
            from app.cli.serve import serve

            serve(arguments)
        else:
            with _importing():
                from app.cli.files import run

            run(arguments)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader, such as `head`, has what it wanted. Python would complain when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except MahalError as error:
        return _fail(str(error))
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    return 0


@contextmanager
def _importing() -> Iterator[None]:
    """Keep the garbage collector from searching the modules that the block imports, now, later and at exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _fail(message: str) -> int:
    """Print the message as one line on standard error, and return the exit status of a failure."""
    line = " ".join(message.splitlines())
    print("mahal:", "".join(each if each.isprintable() else repr(each)[1:-1] for each in line), file=sys.stderr)
    return 1
