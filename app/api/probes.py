"""Routes for orchestrators and Prometheus."""

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from starlette.concurrency import run_in_threadpool

from app.api.calls import Call
from app.api.openapi import described
from app.api.replies import json_reply
from app.api.routing import CallRoute
from app.api.schemas import Health

router = APIRouter(route_class=CallRoute, tags=["Operations"])


@router.get("/healthz", **described(Health))
async def live(call: Call) -> Response:
    """The process is alive."""
    return json_reply({"status": "ok"})


@router.get("/readyz", **described(Health))
async def ready(call: Call) -> Response:
    """The service can score. That stays so while the database is down, as the models are in memory."""
    return json_reply({"status": "ok", "database": "up" if call.registry.healthy else "down"})


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(call: Call) -> Response:
    """Prometheus metrics, summed over the workers."""
    text = await run_in_threadpool(call.runtime.metrics.exposition)
    return Response(text, media_type="text/plain; version=0.0.4")
