"""Parse the command line. The file commands take the HTTP options as flags."""

from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Sequence
from typing import Any, NoReturn, get_args

from mahal import __version__
from mahal.options import DetectOptions, EvaluateOptions, FitOptions, Options, ScoreOptions

OPTIONS: dict[str, type[Options]] = {
    "detect": DetectOptions,
    "fit": FitOptions,
    "score": ScoreOptions,
    "evaluate": EvaluateOptions,
}
_PURPOSES = {
    "detect": "Flag the outliers of a file.",
    "fit": "Fit a model and write its document.",
    "score": "Score a file against a model document.",
    "evaluate": "Test a model document against a file whose outliers are known.",
}


class _Parser(ArgumentParser):
    """A parser that reports a mistake in one line, without the usage text."""

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"mahal: {message}. See {self.prog} --help.\n")


def parse(argv: Sequence[str]) -> Namespace:
    """Parse the arguments. The options come back as `raw_options`, pairs of a name and its text as in a URL's query."""
    parser = _Parser(prog="mahal", description="Find the unusual rows of a table by their Mahalanobis distance.")
    parser.add_argument("--version", action="version", version=f"mahal {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    _add_serve_arguments(commands.add_parser("serve", help="Run the service.", description="Run the service."))
    for name, purpose in _PURPOSES.items():
        command = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        _add_file_arguments(command, name)
        _add_options(command, OPTIONS[name])
    arguments = parser.parse_args(argv)
    fields = OPTIONS[arguments.command].model_fields if arguments.command in OPTIONS else ()
    arguments.raw_options = tuple((name, text) for name in fields for text in getattr(arguments, name) or ())
    return arguments


def as_flag(option: str) -> str:
    """Spell an option as it is typed here: `group_by` is `--group-by`, and `incomplete=use` is `--incomplete use`."""
    name, _, value = option.partition("=")
    flag = "--" + name.replace("_", "-")
    field = DetectOptions.model_fields.get(name)
    is_switch = field is not None and field.annotation is bool
    return f"{flag} {value}" if value and not is_switch else flag


def _add_serve_arguments(serve: ArgumentParser) -> None:
    serve.add_argument("--host", default="127.0.0.1", help="Default: 127.0.0.1.")
    serve.add_argument("--port", type=int, default=8000, help="Default: 8000.")
    serve.add_argument("--workers", type=int, default=1, help="Default: 1.")
    serve.add_argument("--database", metavar="URL", help="sqlite:///mahal.db (default), postgresql://… or memory.")


def _add_file_arguments(command: ArgumentParser, name: str) -> None:
    """Add the arguments of a file command that the HTTP API does not have."""
    if name in ("score", "evaluate"):
        command.add_argument("model", metavar="MODEL", help="A model document.")
    command.add_argument("file", metavar="FILE", help="A table in any format, or - for standard input.")
    command.add_argument("-o", "--output", metavar="PATH", help="Where to write. The extension sets the format.")
    if name in ("fit", "score"):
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


def _add_options(command: ArgumentParser, options: type[Options]) -> None:
    """Add a flag for each option. The HTTP spelling with underscores works too, but the help does not show it."""
    for name, field in options.model_fields.items():
        settings: dict[str, Any] = {"action": "append"}
        choices = _choices(field.annotation)
        if field.annotation is bool:
            settings = {"action": "append_const", "const": "true"}
        elif choices:
            settings["metavar"] = "|".join(choices)
        command.add_argument(as_flag(name), dest=name, help=field.description, **settings)
        if "_" in name:
            command.add_argument(f"--{name}", dest=name, help=SUPPRESS, **settings)


def _choices(annotation: object) -> list[str]:
    """Return the literal values that a type annotation allows."""
    if annotation is bool:
        return ["true", "false"]
    if isinstance(annotation, str):
        return [annotation]
    return [choice for member in get_args(annotation) for choice in _choices(member)]
