"""Defines the routes for orchestrators and Prometheus."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import generate_latest

from app.api.dispatch.binding import Shared
from app.api.monitoring.stream_gauges import StreamGauges
from app.api.openapi.schemas import Health
from mahal.errors import ForbiddenError, UnauthenticatedError

router = APIRouter(tags=["Operations"])


@router.get("/healthz", response_model_exclude_none=True)
async def live() -> Health:
    """The process is alive."""
    return Health(status="ok")


@router.get("/readyz")
async def ready(runtime: Shared) -> Health:
    """The service can score and run jobs. That stays so while the database is down, as the models are in memory."""
    await runtime.require_workers()
    return Health(status="ok", database="up" if runtime.registry.healthy else "down")


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(request: Request, runtime: Shared) -> Response:
    """Prometheus metrics, summed over the workers. Those of models and of streams are for callers who may list them."""
    models = runtime.registry.newest() if _may_see(request, "/api/v1/models") else ()
    text = runtime.metrics.exposition(models)
    if _may_see(request, "/api/v1/models/any/streams"):
        text += generate_latest(StreamGauges.of(runtime.registry))
    return Response(text, media_type="text/plain; version=0.0.4")


def _may_see(request: Request, path: str) -> bool:
    """Tell whether the caller has the key for metrics, or may read the list at this path."""
    access, headers = request.app.state.access, request.scope["mahal.headers"]
    try:
        access.check("GET", path, headers, request.client.host if request.client else None)
    except (ForbiddenError, UnauthenticatedError):
        return bool(access.has_metrics_key(headers))
    return True
