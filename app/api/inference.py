"""The Open Inference Protocol (KServe V2) over REST, for clients of MLServer, KServe and Triton."""

from typing import Any

from fastapi import APIRouter, Response
from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool

from app.api import tensors
from app.api.calls import Call
from app.api.jobs import Job
from app.api.openapi import BINARY, NAME, VERSION, Json, described
from app.api.replies import Counted, json_reply
from app.api.routing import CallRoute
from app.api.scoring import counted
from app.errors import StorageError
from app.service import scoring
from app.service.options import InferOptions, ScoreOptions

router = APIRouter(prefix="/v2", route_class=CallRoute, tags=["Open Inference Protocol"])
_PATH_VERSION = VERSION | {"in": "path", "required": True, "description": "The version.", "example": 1}
_EXAMPLE = {"inputs": [{"name": "rows", "shape": [2, 2], "datatype": "FP64", "data": [30.5, 4.07, 33.0, 3.6]}]}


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


@router.get("", **described(ServerMetadata))
async def server_metadata(call: Call) -> Response:
    """The server's name, version and extensions."""
    return json_reply({"name": call.app.title, "version": call.app.version, "extensions": ["binary_tensor_data"]})


@router.get("/health/live", **described(Live))
async def server_live(call: Call) -> Response:
    """The process is alive."""
    return json_reply({"live": True})


@router.get("/health/ready", **described(Ready))
async def server_ready(call: Call) -> Response:
    """The server can score."""
    return json_reply({"ready": True})


@router.post("/repository/index", response_model=list[IndexEntry])
async def repository_index(call: Call) -> Response:
    """The newest version of each model."""
    newest = sorted((await run_in_threadpool(call.registry.newest, fresh=True)).items())
    return json_reply([{"name": name, "version": str(at), "state": "READY", "reason": ""} for name, at in newest])


async def model_ready(call: Call) -> Response:
    """The model can score."""
    return json_reply({"name": (await call.stored()).name, "ready": True})


async def model_metadata(call: Call) -> Response:
    """The model's tensors. The input's columns are the model's features, in order."""
    model = await call.runtime.load(await call.stored())
    try:
        versions = await run_in_threadpool(call.registry.versions, call.name)
    except StorageError:
        # Clients ask for this before they score, and scoring goes on while the database is down.
        versions = [model.version or 0]
    return json_reply(
        {
            "name": model.name,
            "versions": list(map(str, versions)),
            "platform": "mahalanobis",
            "inputs": [{"name": "rows", "datatype": "FP64", "shape": [-1, len(model.features)]}],
            "outputs": [{"name": name, "datatype": kind, "shape": [-1]} for name, kind in tensors.OUTPUTS.items()],
        }
    )


async def infer(call: Call) -> Response:
    """Score one [-1, p] tensor of any name, as JSON or binary."""
    return counted(call, await call.run(_infer, await call.stored(), is_score=True))


def _infer(job: Job) -> Counted:
    model, (body, _) = job.model(), job.payload()
    request, table = tensors.decode(body, job.header(tensors.HEADER_LENGTH.encode()), len(model.features), job.limits)
    options = InferOptions.parse(job.texts, request.options)
    job.require_version(options)
    scores = scoring.score(model, table, ScoreOptions(alpha=options.alpha, cutoff=options.cutoff), job.most_work)
    return Counted(tensors.encode(scores, request), len(scores.squares), len(scores.flagged))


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
    router.get(path, **described(ModelMetadata, parameters=parameters))(model_metadata)
    router.get(f"{path}/ready", **described(Ready, parameters=parameters))(model_ready)
    description = described(tensors.InferReply, parameters=parameters, body=_infer_body())
    description["responses"][200]["content"] = {"application/octet-stream": {"schema": BINARY}}
    router.post(f"{path}/infer", **description)(infer)
