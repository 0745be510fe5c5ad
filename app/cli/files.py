"""Run `mahal detect`, `fit`, `score` and `evaluate`, which read one file and write another."""

import sys
from argparse import Namespace
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, cast, get_args

import mahal
from app.cli import terminal
from app.reading import OptionsT, limits_of, read
from app.settings import Settings
from mahal import Model, Scores
from mahal.errors import InvalidOptionError, TooLargeError, quoted
from mahal.options import DetectOptions, EvaluateOptions, FitOptions, ScoreOptions, ScoresFormat
from mahal.results import write_file
from mahal.tables import Table
from mahal.tables.inputs import ANY_TABLE, Expected

if TYPE_CHECKING:
    from mahal.series.stream import Stream


def run(arguments: Namespace) -> None:
    """Check that the outputs can be written, and then run the command."""
    inputs = [Path(each) for each in (arguments.file, getattr(arguments, "model", "-")) if each != "-"]
    output = None if arguments.output in (None, "-") else Path(arguments.output)
    if getattr(arguments, "stream", None) is not None:
        state_file = Path(arguments.stream)
        _require_writable(state_file, inputs)
        inputs.append(state_file)
    if output:
        _require_writable(output, inputs)
    if arguments.command == "fit":
        _fit(arguments, output)
    elif arguments.command == "evaluate":
        _evaluate(arguments, output)
    else:
        _detect_or_score(arguments, output)


def _require_writable(output: Path, inputs: list[Path]) -> None:
    """Raise if the output is one of the inputs, or if its folder does not exist."""
    if any(_is_same_file(output, each) for each in inputs):
        raise InvalidOptionError(f"The output {quoted(output)} is also an input. Write to another path.")
    if not output.parent.is_dir():
        raise InvalidOptionError(f"There is no folder {quoted(output.parent)} to write to. Create it first.")


def _is_same_file(one: Path, other: Path) -> bool:
    if one.exists() and other.exists():
        return one.samefile(other)
    return one.resolve() == other.resolve()


def _fit(arguments: Namespace, output: Path | None) -> None:
    """Fit a model, write its document, and print its notes."""
    if output and output.suffix.lower() in {f".{name}" for name in get_args(ScoresFormat)} - {".json"}:
        raise InvalidOptionError("A model document is JSON. Give the output the extension .json.")
    if arguments.cluster:
        from app.cli.cluster import fit_on_cluster

        model = fit_on_cluster(arguments)
    else:
        with terminal.progress(["Reading", "Fitting"]) as advance:
            table, options = _read_table(arguments, FitOptions)
            advance()
            model = mahal.fit(table, options)
    _write(model.to_json() + b"\n", output)
    terminal.show_notes(model.notes)


def _evaluate(arguments: Namespace, output: Path | None) -> None:
    """Evaluate a model, and write the result or show it on the terminal. A pipe gets JSON."""
    model = mahal.load(_read_bytes(arguments.model))
    table, options = _read_table(arguments, EvaluateOptions, model.expected)
    evaluation = model.evaluate(table, options)
    form = options.format or (output.suffix.lower().removeprefix(".") if output else None)
    if form is None and sys.stdout.isatty():
        terminal.show_evaluation(evaluation)
    else:
        _write(evaluation.encode(form or "json") + (b"" if form == "csv" else b"\n"), output)
    terminal.show_notes(evaluation.notes)


def _detect_or_score(arguments: Namespace, output: Path | None) -> None:
    """Score the input, and write the scores or show them on the terminal."""
    model = mahal.load(_read_bytes(arguments.model)) if arguments.command == "score" else None
    if model and arguments.cluster:
        from app.cli.cluster import score_on_cluster

        score_on_cluster(arguments, model)
        return
    stream = None
    if model and arguments.stream is not None:
        stream = model.stream(_read_stream_state(Path(arguments.stream)))
    with terminal.progress(["Reading", "Scoring" if model else "Fitting", "Writing"]) as advance:
        scores = _scores(arguments, model, stream, advance)
        advance()
        form = _choose_format(scores.options, output)
        result = form and scores.encode(form)
    if stream is not None:  # If the scores are now lost, the same command gives them again.
        write_file(arguments.stream, stream.state)
    if result is None:
        terminal.show_scores(scores)
    else:
        _write(result + b"\n" if form == "json" else result, output)
        terminal.show_notes(scores.notes)


def _read_stream_state(file: Path) -> bytes | None:
    """Return the state in a stream's file, or None if the stream has not begun."""
    if file.exists() and not file.is_file():
        raise InvalidOptionError(f"The stream {quoted(file)} is no file. Name one, which need not exist yet.")
    if not file.exists():
        return None
    return file.read_bytes() or None


def _scores(arguments: Namespace, model: Model | None, stream: "Stream | None", advance: terminal.Advance) -> Scores:
    """Read the input, and score it with the stream or the model. With neither, fit a model to the input itself."""
    path = None if arguments.file == "-" else arguments.file
    if model:
        table, options = _read_table(arguments, ScoreOptions, model.expected)
        advance()
        return (model if stream is None else stream).score(table, options.with_source(path))
    table, detect_options = _read_table(arguments, DetectOptions)
    advance()
    return mahal.detect(table, detect_options.with_source(path))


def _choose_format(options: ScoreOptions, output: Path | None) -> ScoresFormat | None:
    """Choose the format from the options or the output's extension. Return None to show a table on the terminal."""
    form = options.format
    if output and not form:
        form = cast(ScoresFormat, output.suffix.lower().removeprefix("."))
        if form not in get_args(ScoresFormat):
            known = ", ".join(get_args(ScoresFormat))
            raise InvalidOptionError(
                f"The extension of {quoted(output.name)} is no format. Use one of {known}, or --format."
            )
        ScoreOptions.parse(fields={"format": form, **options.model_dump(include={"chart", "keep", "rows"})})
    form = form or ("svg" if options.chart else None)
    if output or not sys.stdout.isatty() or (options.rows == "normal" and not form):
        return form or "csv"
    if form in ("arrow", "parquet", "xlsx", "png"):
        raise InvalidOptionError(f"A terminal cannot show {form}. Write it to a file with -o.")
    return form


def _read_table(arguments: Namespace, kind: type[OptionsT], expected: Expected = ANY_TABLE) -> tuple[Table, OptionsT]:
    """Read the input file and the command's options."""
    kind.parse(arguments.raw_options)  # A mistyped option should not wait for a large file.
    limits = limits_of(Settings.from_environment())
    return read(_read_bytes(arguments.file), None, kind, arguments.raw_options, limits, expected)


def _read_bytes(path: str) -> bytes:
    """Read a file, or standard input for `-`. Raise if it is over the size limit."""
    most = Settings.from_environment().max_body_bytes
    if Path(path).is_dir():
        raise InvalidOptionError(
            f"{quoted(path)} is a folder. Name a file, or fit and score Parquet files with --cluster."
        )
    with nullcontext(sys.stdin.buffer) if path == "-" else Path(path).open("rb") as file:
        content: bytes = file.read(most + 1)
    if len(content) > most:
        raise TooLargeError(
            f"{quoted(path)} is over the limit of {most:,} bytes. Raise MAHAL_MAX_BODY_BYTES, or use --cluster."
        )
    return content


def _write(content: bytes, output: Path | None) -> None:
    """Write to the output, which may be a pipe or a device, or with None to standard output."""
    if output is None:
        _send(content, sys.stdout.buffer)
    elif output.exists() and not output.is_file():
        with output.open("wb") as device:
            _send(content, device)
    else:
        write_file(output, content)


def _send(content: bytes, stream: BinaryIO) -> None:
    """Write to an open stream, with control characters escaped if it is a terminal."""
    stream.write(terminal.escape_controls(content.decode(errors="replace")).encode() if stream.isatty() else content)
    stream.flush()
