"""`mahal detect`, `fit` and `score`: the service layer, between files."""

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
from mahal.options import DetectOptions, FitOptions, ScoreOptions, ScoresFormat
from mahal.results import write_file
from mahal.tables import Table
from mahal.tables.inputs import ANY_TABLE, Expected

if TYPE_CHECKING:
    from mahal.series.stream import Stream


def run(arguments: Namespace) -> None:
    inputs = [Path(each) for each in (arguments.file, getattr(arguments, "model", "-")) if each != "-"]
    output = None if arguments.output in (None, "-") else Path(arguments.output)
    if getattr(arguments, "stream", None) is not None:
        _require_writable(state_file := Path(arguments.stream), inputs)
        inputs.append(state_file)
    if output:
        _require_writable(output, inputs)
    if arguments.command == "fit":
        _fit(arguments, output)
    else:
        _judge(arguments, output)


def _require_writable(output: Path, inputs: list[Path]) -> None:
    is_present = output.exists()
    if any(
        output.samefile(each) if is_present and each.exists() else output.resolve() == each.resolve() for each in inputs
    ):
        raise InvalidOptionError(f"The output {quoted(output)} is also an input. Write to another path.")
    if not output.parent.is_dir():
        raise InvalidOptionError(f"There is no folder {quoted(output.parent)} to write to. Create it first.")


def _fit(arguments: Namespace, output: Path | None) -> None:
    if output and output.suffix.lower() in {f".{name}" for name in get_args(ScoresFormat)} - {".json"}:
        raise InvalidOptionError("A model document is JSON. Give the output the extension .json.")
    if arguments.cluster:
        from app.cli.cluster import fit_on_cluster

        model = fit_on_cluster(arguments)
    else:
        with terminal.progress(["Reading", "Fitting"]) as advance:
            table, options = _table(arguments, FitOptions)
            advance()
            model = mahal.fit(table, options)
    _write(model.to_json() + b"\n", output)
    terminal.show_notes(model.notes)


def _judge(arguments: Namespace, output: Path | None) -> None:
    model = mahal.load(_bytes(arguments.model)) if arguments.command == "score" else None
    if model and arguments.cluster:
        from app.cli.cluster import score_on_cluster

        score_on_cluster(arguments, model)
        return
    stream = model.stream(_state_in(Path(arguments.stream))) if model and arguments.stream is not None else None
    with terminal.progress(["Reading", "Scoring" if model else "Fitting", "Writing"]) as advance:
        scores = _scores(arguments, model, stream, advance)
        advance()
        form = _format(scores.options, output)
        result = form and scores.encode(form)
    if stream is not None:  # If the scores are now lost, the same command gives them again.
        write_file(arguments.stream, stream.state)
    if result is None:
        terminal.show_scores(scores)
    else:
        _write(result + b"\n" if form == "json" else result, output)
        terminal.show_notes(scores.notes)


def _state_in(file: Path) -> bytes | None:
    if file.exists() and not file.is_file():
        raise InvalidOptionError(f"The stream {quoted(file)} is no file. Name one, which need not exist yet.")
    return file.read_bytes() or None if file.exists() else None


def _scores(arguments: Namespace, model: Model | None, stream: "Stream | None", advance: terminal.Advance) -> Scores:
    path = None if arguments.file == "-" else arguments.file
    if model:
        table, options = _table(arguments, ScoreOptions, model.expected)
        advance()
        return (model if stream is None else stream).score(table, options.named_after(path))
    table, detect_options = _table(arguments, DetectOptions)
    advance()
    return mahal.detect(table, detect_options.named_after(path))


def _format(options: ScoreOptions, output: Path | None) -> ScoresFormat | None:
    """None is the table for people."""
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


def _table(arguments: Namespace, kind: type[OptionsT], expected: Expected = ANY_TABLE) -> tuple[Table, OptionsT]:
    kind.parse(arguments.raw_options)  # A mistyped option should not wait for a large file.
    limits = limits_of(Settings.from_environment())
    return read(_bytes(arguments.file), None, kind, arguments.raw_options, limits, expected)


def _bytes(path: str) -> bytes:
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
    if output is None:
        _send(content, sys.stdout.buffer)
    elif output.exists() and not output.is_file():
        with output.open("wb") as device:
            _send(content, device)
    else:
        write_file(output, content)


def _send(content: bytes, stream: BinaryIO) -> None:
    stream.write(terminal.harmless(content.decode(errors="replace")).encode() if stream.isatty() else content)
    stream.flush()
