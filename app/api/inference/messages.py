"""Declares the Open Inference Protocol's request and reply."""

import re
from collections.abc import Iterable, Sequence
from typing import Annotated, Any

from pydantic import BaseModel, Field

HEADER_LENGTH = "inference-header-content-length"
OUTPUTS = {"distance": "FP64", "p_value": "FP64", "is_outlier": "BOOL"}
# These and the few columns of any density.
MOST_OUTPUTS = 8
DTYPES = {"BOOL": "?"} | {
    f"{name}{8 * size}": f"<{kind}{size}"
    for name, kind in (("FP", "f"), ("INT", "i"), ("UINT", "u"))
    for size in (1, 2, 4, 8)
    if (name, size) != ("FP", 1)
}
# Parameters that the clients of Triton, MLServer and KServe add by themselves.
_CLIENTS_OWN = re.compile(r"binary_data_output|content_type|headers|priority|timeout|sequence_(id|start|end)|triton_.*")


class Tensor(BaseModel):
    name: str
    shape: list[Annotated[int, Field(ge=0, le=2**40)]] = Field(min_length=1, max_length=2)
    datatype: str
    parameters: dict[str, Any] | None = None
    data: list[Any] | None = None

    def array_among(self, arrays: Sequence[bytes]) -> bytes | None:
        """Return this tensor's JSON data, which was cut out of the request and replaced by its position in `arrays`."""
        return arrays[int(self.data[0])] if self.data and self.data[0] in range(len(arrays)) else None


class RequestedOutput(BaseModel):
    name: str
    parameters: dict[str, Any] | None = None


class InferRequest(BaseModel):
    """The inputs are one tensor of all the features, or one named tensor for each column.

    `alpha`, `cutoff`, `stream` and `episodes` may be given among the parameters.
    """

    id: str | None = None
    parameters: dict[str, Any] | None = None
    inputs: list[Tensor] = Field(min_length=1)
    outputs: list[RequestedOutput] | None = Field(None, max_length=MOST_OUTPUTS)

    @property
    def options(self) -> dict[str, Any]:
        """Return the parameters, less those that clients add by themselves."""
        given = self.parameters or {}
        return {name: value for name, value in given.items() if not _CLIENTS_OWN.fullmatch(name)}


class InferReply(BaseModel):
    model_name: str
    model_version: str
    id: str | None = None
    parameters: dict[str, float | str]
    outputs: list[Tensor]


def offered_outputs(column_names: Iterable[str]) -> dict[str, str]:
    """Return the datatype of each output of a model whose densities add these columns."""
    return OUTPUTS | dict.fromkeys(column_names, "FP64")
