"""The command line's grammar. The file commands take the HTTP options as flags."""

from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Sequence
from typing import Any, NoReturn, get_args

from mahal import __version__
from mahal.options import DetectOptions, FitOptions, Options, ScoreOptions

OPTIONS: dict[str, type[Options]] = {"detect": DetectOptions, "fit": FitOptions, "score": ScoreOptions}
_PURPOSES = {
    "detect": "Flag the outliers of a file.",
    "fit": "Fit a model and write its document.",
    "score": "Score a file against a model document.",
}


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"mahal: {message}. See {self.prog} --help.\n")


def parse(argv: Sequence[str]) -> Namespace:
    """The options come back as `raw_options`, pairs of a name and its text like those of a query string."""
    parser = _Parser(prog="mahal", description="Find the unusual rows of a table by their Mahalanobis distance.")
    parser.add_argument("--version", action="version", version=f"mahal {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    serve = commands.add_parser("serve", help="Run the service.", description="Run the service.")
    serve.add_argument("--host", default="127.0.0.1", help="Default: 127.0.0.1.")
    serve.add_argument("--port", type=int, default=8000, help="Default: 8000.")
    serve.add_argument("--workers", type=int, default=1, help="Default: 1.")
    serve.add_argument("--database", metavar="URL", help="sqlite:///mahal.db (default), postgresql://… or memory.")
    for name, purpose in _PURPOSES.items():
        command = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        if name == "score":
            command.add_argument("model", metavar="MODEL", help="A model document.")
        command.add_argument("file", metavar="FILE", help="A table in any format, or - for standard input.")
        command.add_argument("-o", "--output", metavar="PATH", help="Where to write. The extension sets the format.")
        if name != "detect":
            command.add_argument(
                "--cluster", metavar="ADDRESS", help="Run on Dask, over a folder of Parquet files: local or an address."
            )
        if name == "fit":
            command.add_argument("--format", choices=["json"], help="A model document is always JSON.")
        if name == "score":
            command.add_argument("--overwrite", action="store_true", help="With --cluster, replace earlier scores.")
            command.add_argument(
                "--stream", metavar="PATH", help="For a series model: a file that keeps the recent rows between runs."
            )
        _add_options(command, OPTIONS[name])
    arguments = parser.parse_args(argv)
    fields = OPTIONS[arguments.command].model_fields if arguments.command in OPTIONS else ()
    arguments.raw_options = tuple((name, text) for name in fields for text in getattr(arguments, name) or ())
    return arguments


def _add_options(command: ArgumentParser, options: type[Options]) -> None:
    for name, field in options.model_fields.items():
        flags = dict.fromkeys([f"--{name.replace('_', '-')}", f"--{name}"])
        how: dict[str, Any] = {"action": "append"}
        if field.annotation is bool:
            how = {"action": "append_const", "const": "true"}
        elif choices := _choices(field.annotation):
            how["metavar"] = "|".join(choices)
        first, *other_spelling = flags
        command.add_argument(first, dest=name, help=field.description, **how)
        if other_spelling:
            command.add_argument(*other_spelling, dest=name, help=SUPPRESS, **how)


def _choices(annotation: object) -> list[str]:
    if annotation is bool:
        return ["true", "false"]
    return (
        [annotation]
        if isinstance(annotation, str)
        else [each for part in get_args(annotation) for each in _choices(part)]
    )
