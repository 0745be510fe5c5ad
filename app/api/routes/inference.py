"""Serves the Open Inference Protocol (KServe V2) over REST, for clients of MLServer, KServe and Triton."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response
from starlette.concurrency import run_in_threadpool

from app.api.dispatch.binding import Name, Shared
from app.api.dispatch.calls import Call
from app.api.dispatch.routing import CallRoute
from app.api.http.replies import Counted
from app.api.inference import messages, tensors
from app.api.inference.metadata import (
    IndexEntry,
    Live,
    ModelConfig,
    ModelMetadata,
    Ready,
    ServerMetadata,
    TensorConfig,
    TensorMetadata,
)
from app.api.jobs.job import Job
from app.api.openapi.operations import BINARY, NAME, Json, described
from app.api.options import InferOptions, VersionOptions
from app.api.routes import streams
from mahal import Model
from mahal.errors import InvalidOptionError, StorageError
from mahal.options import ScoreOptions
from mahal.tables import write_json

router = APIRouter(prefix="/v2", tags=["Open Inference Protocol"])
_PATH_VERSION = {
    "name": "version",
    "in": "path",
    "required": True,
    "description": "A version's number, or an alias.",
    "schema": {"type": "string"},
    "example": "1",
}
_PLATFORM = "mahalanobis"
_EXAMPLE = {"inputs": [{"name": "rows", "shape": [2, 2], "datatype": "FP64", "data": [30.5, 4.07, 33.0, 3.6]}]}


async def _version(request: Request) -> int | str | None:
    return VersionOptions.parse(
        request.query_params.multi_items(), {"version": request.path_params.get("version")}
    ).version


PathVersion = Annotated[int | None, Depends(_version)]
_VERSIONED = {"parameters": [_PATH_VERSION]}


class InferParameters(InferOptions):
    stream: str | None = None
    episodes: bool = False


@router.get("")
async def server_metadata(request: Request) -> ServerMetadata:
    """The server's name, version and extensions."""
    return ServerMetadata(
        name=request.app.title, version=request.app.version, extensions=["binary_tensor_data", "model_configuration"]
    )


@router.get("/health/live")
async def server_live() -> Live:
    """The process is alive."""
    return Live(live=True)


@router.get("/health/ready", response_model_exclude_none=True)
async def server_ready(runtime: Shared) -> Ready:
    """The server can score and run jobs."""
    await runtime.require_workers()
    return Ready(ready=True)


@router.post("/repository/index")
def repository_index(runtime: Shared) -> list[IndexEntry]:
    """The newest version of each model."""
    newest = sorted(runtime.registry.newest(fresh=True).items())
    return [IndexEntry(name=name, version=str(version), state="READY", reason="") for name, version in newest]


@router.get("/models/{name}/ready")
@router.get("/models/{name}/versions/{version}/ready", openapi_extra=_VERSIONED)
async def model_ready(name: Name, runtime: Shared, version: PathVersion) -> Ready:
    """The model can score."""
    return Ready(name=(await runtime.find(name, version)).name, ready=True)


@router.get("/models/{name}")
@router.get("/models/{name}/versions/{version}", openapi_extra=_VERSIONED)
async def model_metadata(name: Name, runtime: Shared, version: PathVersion) -> ModelMetadata:
    """The model's tensors. The input's columns are the model's features, in order."""
    stored = await runtime.find(name, version)
    inputs, outputs = _tensors_of(await runtime.load(stored))
    try:
        versions = await run_in_threadpool(runtime.registry.versions, name)
    except StorageError:
        # Clients ask for this before they score, and scoring goes on while the database is down.
        versions = [stored.version]
    return ModelMetadata(
        name=name, versions=list(map(str, versions)), platform=_PLATFORM, inputs=inputs, outputs=outputs
    )


@router.get("/models/{name}/config")
@router.get("/models/{name}/versions/{version}/config", openapi_extra=_VERSIONED)
async def model_config(name: Name, runtime: Shared, version: PathVersion) -> ModelConfig:
    """The model's tensors in Triton's form. The parameters give its version, and its columns' names as JSON."""
    stored = await runtime.find(name, version)
    model = await runtime.load(stored)
    inputs, outputs = (list(map(TensorConfig.of, each)) for each in _tensors_of(model))
    facts = {"version": stored.version, "features": model.features, "group_by": model.group_columns, "time": model.time}
    facts |= {"context": model.context} if model.context else {}
    parameters = {key: {"string_value": write_json(value).decode()} for key, value in facts.items()}
    return ModelConfig(
        name=name, platform=_PLATFORM, max_batch_size=0, input=inputs, output=outputs, parameters=parameters
    )


def _tensors_of(model: Model) -> tuple[list[TensorMetadata], list[TensorMetadata]]:
    """Return the metadata of a model's inputs, and of its outputs."""
    outputs = messages.offered_outputs(model.column_names)
    return (
        [TensorMetadata(name="rows", datatype="FP64", shape=[-1, len(model.features)])],
        [TensorMetadata(name=output, datatype=kind, shape=[-1]) for output, kind in outputs.items()],
    )


async def infer(call: Call) -> Response:
    """Score one [-1, p] tensor of any name, or one named tensor for each column, as JSON or binary."""
    return await streams.answer_score(call, _infer)


def _infer(job: Job) -> streams.Scored | streams.StreamName:
    assert job.key
    model = job.model()
    body, _ = job.payload()
    decoded = tensors.decode(body, job.header(messages.HEADER_LENGTH.encode()), job.limits)
    options = InferParameters.parse(job.raw_options, decoded.request.options)
    job.require_version(options)
    if options.stream is not None and not job.stream:
        return streams.StreamName(options.stream)
    if options.episodes and not model.is_series:
        raise InvalidOptionError("Only a series model has episodes. Fit one with time=COLUMN or series=true.")
    table = decoded.table(model, job.limits)
    stream = model.stream(job.stream.state) if job.stream else None
    scores = (stream or model).score(table, ScoreOptions(alpha=options.alpha, cutoff=options.cutoff))
    response = tensors.encode(scores, decoded.request, options.episodes, job.is_in_thread)
    answer = Counted.of(response, scores)
    return streams.Scored.of(answer, job.key.version, stream)


def _infer_body() -> Json:
    """Describe the request's body for the OpenAPI document, with its nested schemas written out."""
    schema: dict[str, Any] = messages.InferRequest.model_json_schema()
    parts = schema.pop("$defs")
    fields = schema["properties"]
    fields["inputs"]["items"] = parts["Tensor"]
    fields["outputs"]["anyOf"][0]["items"] = parts["RequestedOutput"]
    content = {
        "application/json": {"schema": schema, "example": _EXAMPLE},
        "application/octet-stream": {"schema": BINARY},
    }
    return {"required": True, "content": content}


for path, parameters in ("/models/{name}", [NAME]), ("/models/{name}/versions/{version}", [NAME, _PATH_VERSION]):
    description = described(messages.InferReply, parameters=parameters, body=_infer_body())
    description["responses"][200]["content"] = {"application/octet-stream": {"schema": BINARY}}
    router.add_api_route(f"{path}/infer", infer, methods=["POST"], route_class_override=CallRoute, **description)
