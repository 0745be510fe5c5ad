"""Turns the Open Inference Protocol's tensors into a table, and scores into tensors."""

import re
from math import prod
from typing import Any, NamedTuple

import numpy as np
from fastapi import Response
from pydantic import ValidationError

from app.api.inference.frames import read_frame
from app.api.inference.messages import DTYPES, HEADER_LENGTH, OUTPUTS, InferRequest, Tensor, offered_outputs
from mahal import Model, Scores
from mahal.errors import InvalidOptionError, UnreadableError, UnusableDataError, listed, quoted
from mahal.fitting.sources import match_features
from mahal.tables import Limits, Table, numbered, read_table, write_json

_DATA = re.compile(rb'"data"\s*:\s*\[')
# JSON up to the next key or the end of an object.
_VALUES = re.compile(rb'(?:[^"}]++|"(?:[^"\\]++|\\.)*+"(?!\s*+:))*+')
_KEY = re.compile(rb'"\w{1,20}"\s{0,20}:')
# Room for the names and parameters of the most columns that a table may have.
LONGEST_ENVELOPE = 2**21


class Decoded(NamedTuple):
    """A request, the `data` arrays that were cut out of it, and its binary part."""

    request: InferRequest
    arrays: list[bytes]
    raw: memoryview

    def table(self, model: Model, limits: Limits) -> Table:
        """Return the inputs as a table for this model, whether they are one matrix or a column each."""
        inputs = self.request.inputs
        p = len(model.features)
        if len(inputs) > 1 or (inputs[0].datatype == "BYTES" and p == 1):
            return read_frame(inputs, self.arrays, self.raw, model, limits)
        return _read_matrix(inputs[0], self.arrays, self.raw, p, limits)


def decode(body: bytes, header_length: str | None, limits: Limits) -> Decoded:
    """Split a body into its request and its data. `header_length` is the length of the JSON before any binary part."""
    if header_length is not None and not (header_length.isdecimal() and len(header_length) < 18):
        raise UnreadableError("Inference-Header-Content-Length is not a number. Give the length of the JSON part.")
    split = int(header_length or len(body))
    envelope, arrays = _without_arrays(body[:split], limits)
    limits.check_plain(len(envelope))
    return Decoded(_parsed(envelope), arrays, memoryview(body)[split:])


def _read_matrix(tensor: Tensor, arrays: list[bytes], raw: memoryview, p: int, limits: Limits) -> Table:
    """Read one tensor of any name as a table of shape (n, p)."""
    if tensor.datatype not in DTYPES:
        raise UnusableDataError(f"The datatype {quoted(tensor.datatype)} is not numeric. Send FP64 or FP32.")
    shape = tensor.shape
    if len(shape) == 1:  # A vector is a column for a model of one feature, and else one row.
        shape = [shape[0], 1] if p == 1 else [1, shape[0]]
    if shape[1] != p:
        raise UnusableDataError(f"The input has shape {tensor.shape}, and the model takes [-1, {p}]. Send that shape.")
    limits.check_shape(*shape)
    array = tensor.array_among(arrays)
    if array is not None:
        table = read_table(array, "application/json", limits=limits)
        width = len(table.names) if table.n_rows else p
        cells = match_features(table, numbered(width)).values if width in (1, p) else None
    else:
        dtype = np.dtype(DTYPES[tensor.datatype])
        cells = np.frombuffer(raw, dtype) if len(raw) % dtype.itemsize == 0 else None
    if cells is None or cells.size != prod(shape):
        raise UnusableDataError(f"The data does not fill the shape {tensor.shape}. Send {prod(shape):,} values.")
    return Table.from_array(np.require(cells.reshape(shape), np.float64, "A"))


def encode(scores: Scores, request: InferRequest, with_episodes: bool, in_pieces: bool) -> Response:
    """Return the outputs that the request asks for, each of shape (n,), as JSON or as binary after the JSON."""
    offered = offered_outputs(scores.columns)
    unknown = [each.name for each in request.outputs or () if each.name not in offered]
    if unknown:
        raise InvalidOptionError(f"There is no output {listed(unknown)}. Ask for {listed(offered)}.")
    values = {name: getattr(scores, name) for name in OUTPUTS} | dict(scores.columns)
    outputs = []
    binary_parts = []
    all_binary = (request.parameters or {}).get("binary_data_output")
    wanted = [(each.name, each.parameters) for each in request.outputs or ()]
    for name, parameters in wanted or [(name, None) for name in offered]:
        output: dict[str, Any] = {"name": name, "datatype": offered[name], "shape": [scores.n_rows]}
        if (parameters or {}).get("binary_data", all_binary):
            binary_parts.append(values[name].astype(DTYPES[offered[name]], copy=False).tobytes())
            output["parameters"] = {"binary_data_size": len(binary_parts[-1])}
        else:
            output["data"] = values[name]
        outputs.append(output)
    reply: dict[str, Any] = {
        "model_name": scores.model_name,
        "model_version": str(scores.version),
        "parameters": _reply_parameters(scores, request, with_episodes),
    }
    if request.id is not None:
        reply["id"] = request.id
    reply["outputs"] = outputs
    head = write_json(reply, in_pieces)
    if not binary_parts:
        return Response(head, media_type="application/json")
    return Response(b"".join([head, *binary_parts]), 200, {HEADER_LENGTH: str(len(head))}, "application/octet-stream")


def _reply_parameters(scores: Scores, request: InferRequest, with_episodes: bool) -> dict[str, Any]:
    """Return what the scores say of the whole batch, as the protocol's flat parameters."""
    facts: dict[str, Any] = {"alpha": scores.alpha, "cutoff": scores.cutoff}
    if scores.q_threshold is not None:
        facts |= {"threshold_squared": scores.threshold_squared, "q_threshold": scores.q_threshold}
    if scores.notes:
        facts["notes"] = " ".join(note.message for note in scores.notes)
    if with_episodes:
        facts["episodes"] = write_json(list(scores.episodes or ())).decode()  # A parameter cannot be a list.
    if scores.stream_row is not None:
        facts["stream_row"] = scores.stream_row
    if (request.parameters or {}).get("content_type") == "pd":
        facts["content_type"] = "pd"  # MLServer's codecs then decode the reply as a frame.
    return facts


def _without_arrays(text: bytes, limits: Limits) -> tuple[bytes, list[bytes]]:
    """Return the JSON with each `data` array replaced by its position in a list, and that list."""
    arrays: list[bytes] = []
    rest: list[bytes] = []
    done = 0
    while True:
        match = _DATA.search(text, done, done + LONGEST_ENVELOPE)
        if not match:
            break
        if arrays:
            limits.check_shape(0, len(arrays) + 1)
        start = match.end() - 1
        end = text.rfind(b"]", start, _end_of_values(text, start, limits)) + 1
        if not end:
            raise UnusableDataError("A tensor's data must be a list of numbers or strings. Correct it.")
        rest += [text[done:start], b"[%d]" % len(arrays)]
        arrays.append(text[start:end])
        done = end
    return b"".join([*rest, text[done:]]), arrays


def _end_of_values(text: bytes, start: int, limits: Limits) -> int:
    """Return where the next key begins or the object ends. Numbers are skipped with `find`, which is far faster."""
    stop = len(text)
    for mark in b'"}':
        at = text.find(mark, start, stop)
        if at >= 0:
            stop = at
    if not text.startswith(b'"', stop) or _KEY.match(text, stop):
        return stop
    limits.check_plain(len(text))
    values = _VALUES.match(text, stop)
    return values.end() if values else stop


def _parsed(envelope: bytes) -> InferRequest:
    if len(envelope) > LONGEST_ENVELOPE:
        raise UnreadableError("The request is too long apart from its data. Send the values as each input's `data`.")
    try:
        return InferRequest.model_validate_json(envelope)
    except ValidationError as error:
        first = error.errors()[0]
        place = quoted(".".join(map(str, first["loc"])) or "its top level")
        raise UnreadableError(
            f"The request is wrong at {place}: {first['msg']}. "
            "Send one tensor of shape [rows, features], or one for each column."
        ) from None
