"""Defines the routes for orchestrators and Prometheus."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse

from app.api.dispatch.binding import Shared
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
    """Prometheus metrics, summed over the workers. Those of each model are for callers who may list the models."""
    models = runtime.registry.newest() if _may_list_models(request) else ()
    return Response(runtime.metrics.exposition(models), media_type="text/plain; version=0.0.4")


def _may_list_models(request: Request) -> bool:
    client = request.client.host if request.client else None
    try:
        request.app.state.access.check("GET", "/api/v1/models", request.scope["mahal.headers"], client)
    except (ForbiddenError, UnauthenticatedError):
        return False
    return True
