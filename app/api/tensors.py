"""The Open Inference Protocol's messages: a tensor → Table, and Scores → tensors."""

import re
from math import prod
from typing import Annotated, Any

import numpy as np
from fastapi import Response
from pydantic import BaseModel, Field, ValidationError

from mahal import Scores
from mahal.errors import InvalidOptionError, UnreadableError, UnusableDataError, listed, quoted
from mahal.sources import match_features
from mahal.tables import Limits, Table, numbered, read_table, write_json

HEADER_LENGTH = "inference-header-content-length"
OUTPUTS = {"distance": "FP64", "p_value": "FP64", "is_outlier": "BOOL"}
PCA_OUTPUTS = OUTPUTS | {"t2": "FP64", "q": "FP64"}
_DTYPES = {"BOOL": "?"} | {
    f"{name}{8 * size}": f"<{kind}{size}"
    for name, kind in (("FP", "f"), ("INT", "i"), ("UINT", "u"))
    for size in (1, 2, 4, 8)
    if (name, size) != ("FP", 1)
}
_DATA = re.compile(rb'"data"\s*:\s*\[')
# Parameters that the clients of Triton, MLServer and KServe add by themselves.
_CLIENTS_OWN = re.compile(r"binary_data_output|content_type|headers|priority|timeout|sequence_(id|start|end)|triton_.*")
LONGEST_ENVELOPE = 2**20


class Tensor(BaseModel):
    name: str
    shape: list[Annotated[int, Field(ge=0, le=2**40)]] = Field(min_length=1, max_length=2)
    datatype: str
    parameters: dict[str, Any] | None = None
    data: list[Any] | None = None


class RequestedOutput(BaseModel):
    name: str
    parameters: dict[str, Any] | None = None


class InferRequest(BaseModel):
    """`alpha` and `cutoff` may be given among the parameters."""

    id: str | None = None
    parameters: dict[str, Any] | None = None
    inputs: list[Tensor] = Field(min_length=1, max_length=1)
    outputs: list[RequestedOutput] | None = Field(None, max_length=len(PCA_OUTPUTS))

    @property
    def options(self) -> dict[str, Any]:
        given = self.parameters or {}
        return {name: value for name, value in given.items() if not _CLIENTS_OWN.fullmatch(name)}


class InferReply(BaseModel):
    model_name: str
    model_version: str
    id: str | None = None
    parameters: dict[str, float | str]
    outputs: list[Tensor]


def decode(body: bytes, header_length: str | None, p: int, limits: Limits) -> tuple[InferRequest, Table]:
    """The request, and its one tensor as rows of p features."""
    if header_length is not None and not (header_length.isdecimal() and len(header_length) < 18):
        raise UnreadableError("Inference-Header-Content-Length is not a number. Give the length of the JSON part.")
    split = int(header_length or len(body))
    envelope, arrays = _without_arrays(body[:split])
    limits.check_plain(len(envelope))
    request = _parsed(envelope)
    tensor = request.inputs[0]
    if tensor.datatype not in _DTYPES:
        raise UnusableDataError(f"The datatype {quoted(tensor.datatype)} is not numeric. Send FP64 or FP32.")
    shape = tensor.shape if len(tensor.shape) == 2 else [tensor.shape[0], 1] if p == 1 else [1, tensor.shape[0]]
    if shape[1] != p:
        raise UnusableDataError(f"The input has shape {tensor.shape}, and the model takes [-1, {p}]. Send that shape.")
    limits.check_shape(*shape)
    if tensor.data and tensor.data[0] in range(len(arrays)):
        table = read_table(arrays[int(tensor.data[0])], "application/json", limits=limits)
        width = len(table.names) if table.n_rows else p
        cells = match_features(table, numbered(width)).values if width in (1, p) else None
    else:
        raw, dtype = memoryview(body)[split:], np.dtype(_DTYPES[tensor.datatype])
        cells = np.frombuffer(raw, dtype) if len(raw) % dtype.itemsize == 0 else None
    if cells is None or cells.size != prod(shape):
        raise UnusableDataError(f"The data does not fill the shape {tensor.shape}. Send {prod(shape):,} values.")
    return request, Table.from_array(np.require(cells.reshape(shape), np.float64, "A"))


def encode(scores: Scores, request: InferRequest, in_pieces: bool) -> Response:
    offered = OUTPUTS if scores.t2 is None else PCA_OUTPUTS
    if unknown := [each.name for each in request.outputs or () if each.name not in offered]:
        raise InvalidOptionError(f"There is no output {listed(unknown)}. Ask for {listed(offered)}.")
    values = {name: getattr(scores, name) for name in offered}
    outputs, raws = [], []
    all_binary = (request.parameters or {}).get("binary_data_output")
    wanted = [(each.name, each.parameters) for each in request.outputs or ()]
    for name, parameters in wanted or [(name, None) for name in offered]:
        output: dict[str, Any] = {"name": name, "datatype": offered[name], "shape": [scores.n_rows]}
        if (parameters or {}).get("binary_data", all_binary):
            raws.append(values[name].astype(_DTYPES[offered[name]], copy=False).tobytes())
            output["parameters"] = {"binary_data_size": len(raws[-1])}
        else:
            output["data"] = values[name]
        outputs.append(output)
    facts: dict[str, Any] = {"alpha": scores.alpha, "cutoff": scores.cutoff}
    if scores.q_threshold is not None:
        facts |= {"threshold_squared": scores.threshold_squared, "q_threshold": scores.q_threshold}
    if scores.notes:
        facts["notes"] = " ".join(note.message for note in scores.notes)
    reply = {"model_name": scores.model_name, "model_version": str(scores.version), "parameters": facts}
    head = write_json(reply | ({} if request.id is None else {"id": request.id}) | {"outputs": outputs}, in_pieces)
    if not raws:
        return Response(head, media_type="application/json")
    return Response(b"".join([head, *raws]), 200, {HEADER_LENGTH: str(len(head))}, "application/octet-stream")


def _without_arrays(text: bytes) -> tuple[bytes, list[bytes]]:
    """The JSON with each `data` array replaced by its position in a list of them, for the table reader."""
    arrays: list[bytes] = []
    rest, done = [], 0
    while len(arrays) < 16 and (match := _DATA.search(text, done, done + LONGEST_ENVELOPE)):
        start = match.end() - 1
        # An array of numbers ends before the next key or the end of its object.
        stop = min((at for mark in b'"}' if (at := text.find(mark, start)) >= 0), default=len(text))
        end = text.rfind(b"]", start, stop) + 1
        if not end:
            raise UnusableDataError("A tensor's data must be a list of numbers. Correct it.")
        rest += [text[done:start], b"[%d]" % len(arrays)]
        arrays.append(text[start:end])
        done = end
    return b"".join([*rest, text[done:]]), arrays


def _parsed(envelope: bytes) -> InferRequest:
    if len(envelope) > LONGEST_ENVELOPE:
        raise UnreadableError("The request is not one tensor of numbers. Send the rows as inputs[0].data.")
    try:
        return InferRequest.model_validate_json(envelope)
    except ValidationError as error:
        first = error.errors()[0]
        place = quoted(".".join(map(str, first["loc"])) or "its top level")
        raise UnreadableError(
            f"The request is wrong at {place}: {first['msg']}. Send one tensor of shape [rows, features]."
        ) from None
