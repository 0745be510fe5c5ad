"""Run the `mahal` command. Each subcommand imports what it needs, so that `--help` answers at once."""

import os
import sys
from collections.abc import Sequence

from app.importing import lasting_imports
from mahal.errors import MahalError


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command that the arguments name, and return its exit status."""
    with lasting_imports():
        from app.cli.arguments import parse

    arguments = parse(sys.argv[1:] if argv is None else argv)
    try:
        if arguments.command == "serve":
            with lasting_imports():
                from app.cli.serve import serve

            serve(arguments)
        else:
            with lasting_imports():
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


def _fail(message: str) -> int:
    """Print the message as one line on standard error, and return the exit status of a failure."""
    line = " ".join(message.splitlines())
    print("mahal:", "".join(each if each.isprintable() else repr(each)[1:-1] for each in line), file=sys.stderr)
    return 1
