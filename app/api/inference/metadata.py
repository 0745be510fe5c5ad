"""Declares the Open Inference Protocol's replies about the server and its models."""

from pydantic import BaseModel, Field


class ServerMetadata(BaseModel):
    name: str
    version: str
    extensions: list[str]


class Live(BaseModel):
    live: bool


class Ready(BaseModel):
    name: str | None = None
    ready: bool


class TensorMetadata(BaseModel):
    name: str
    datatype: str
    shape: list[int]


class ModelMetadata(BaseModel):
    name: str
    versions: list[str]
    platform: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


class TensorConfig(BaseModel):
    name: str
    data_type: str
    dims: list[int]

    @classmethod
    def of(cls, tensor: TensorMetadata) -> "TensorConfig":
        return cls(name=tensor.name, data_type=f"TYPE_{tensor.datatype}", dims=tensor.shape)


class ModelConfig(BaseModel):
    name: str
    platform: str
    max_batch_size: int = Field(description="0, as the dims include the rows.")
    input: list[TensorConfig]
    output: list[TensorConfig]
    parameters: dict[str, dict[str, str]]


class IndexEntry(BaseModel):
    name: str
    version: str
    state: str
    reason: str
