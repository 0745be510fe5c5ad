"""Routes for orchestrators and Prometheus."""

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse

from app.api.binding import Shared
from app.api.schemas import Health

router = APIRouter(tags=["Operations"])


@router.get("/healthz", response_model_exclude_none=True)
async def live() -> Health:
    """The process is alive."""
    return Health(status="ok")


@router.get("/readyz")
async def ready(runtime: Shared) -> Health:
    """The service can score. That stays so while the database is down, as the models are in memory."""
    return Health(status="ok", database="up" if runtime.registry.healthy else "down")


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(runtime: Shared) -> Response:
    """Prometheus metrics, summed over the workers."""
    return Response(runtime.metrics.exposition(), media_type="text/plain; version=0.0.4")
