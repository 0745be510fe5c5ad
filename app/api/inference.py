"""The Open Inference Protocol (KServe V2) over REST, for clients of MLServer, KServe and Triton."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response
from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool

from app.api import tensors
from app.api.binding import Name, Shared
from app.api.calls import Call
from app.api.jobs import Job
from app.api.openapi import BINARY, NAME, Json, described
from app.api.options import InferOptions, VersionOptions
from app.api.replies import Counted
from app.api.routing import CallRoute
from app.api.scoring import counted
from mahal.errors import StorageError
from mahal.options import ScoreOptions

router = APIRouter(prefix="/v2", tags=["Open Inference Protocol"])
_PATH_VERSION = {"name": "version", "in": "path", "required": True, "schema": {"type": "integer"}, "example": 1}
_EXAMPLE = {"inputs": [{"name": "rows", "shape": [2, 2], "datatype": "FP64", "data": [30.5, 4.07, 33.0, 3.6]}]}


async def _version(request: Request) -> int | str | None:
    return VersionOptions.parse(
        request.query_params.multi_items(), {"version": request.path_params.get("version")}
    ).version


PathVersion = Annotated[int | None, Depends(_version)]
_VERSIONED = {"parameters": [_PATH_VERSION]}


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


class IndexEntry(BaseModel):
    name: str
    version: str
    state: str
    reason: str


@router.get("")
async def server_metadata(request: Request) -> ServerMetadata:
    """The server's name, version and extensions."""
    return ServerMetadata(name=request.app.title, version=request.app.version, extensions=["binary_tensor_data"])


@router.get("/health/live")
async def server_live() -> Live:
    """The process is alive."""
    return Live(live=True)


@router.get("/health/ready", response_model_exclude_none=True)
async def server_ready() -> Ready:
    """The server can score."""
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
    model = await runtime.load(stored)
    p, outputs = len(model.features), tensors.PCA_OUTPUTS if model.has_subspaces else tensors.OUTPUTS
    try:
        versions = await run_in_threadpool(runtime.registry.versions, name)
    except StorageError:
        # Clients ask for this before they score, and scoring goes on while the database is down.
        versions = [stored.version]
    return ModelMetadata(
        name=name,
        versions=list(map(str, versions)),
        platform="mahalanobis",
        inputs=[TensorMetadata(name="rows", datatype="FP64", shape=[-1, p])],
        outputs=[TensorMetadata(name=output, datatype=kind, shape=[-1]) for output, kind in outputs.items()],
    )


async def infer(call: Call) -> Response:
    """Score one [-1, p] tensor of any name, as JSON or binary."""
    return counted(call, await call.run(_infer, await call.stored(), is_score=True))


def _infer(job: Job) -> Counted:
    model, (body, _) = job.model(), job.payload()
    request, table = tensors.decode(body, job.header(tensors.HEADER_LENGTH.encode()), len(model.features), job.limits)
    options = InferOptions.parse(job.raw_options, request.options)
    job.require_version(options)
    scores = model.score(table, ScoreOptions(alpha=options.alpha, cutoff=options.cutoff), job.most_work)
    return Counted(tensors.encode(scores, request, job.is_in_thread), scores.n_rows, scores.n_outliers)


def _infer_body() -> Json:
    schema: dict[str, Any] = tensors.InferRequest.model_json_schema()
    parts, fields = schema.pop("$defs"), schema["properties"]
    fields["inputs"]["items"], fields["outputs"]["anyOf"][0]["items"] = parts["Tensor"], parts["RequestedOutput"]
    content = {
        "application/json": {"schema": schema, "example": _EXAMPLE},
        "application/octet-stream": {"schema": BINARY},
    }
    return {"required": True, "content": content}


for path, parameters in ("/models/{name}", [NAME]), ("/models/{name}/versions/{version}", [NAME, _PATH_VERSION]):
    description = described(tensors.InferReply, parameters=parameters, body=_infer_body())
    description["responses"][200]["content"] = {"application/octet-stream": {"schema": BINARY}}
    router.add_api_route(f"{path}/infer", infer, methods=["POST"], route_class_override=CallRoute, **description)
