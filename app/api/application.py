"""Puts the service together."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from functools import cache, partial

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.routing import Route

from app.api import logs
from app.api.dispatch.routing import CallRoute, Shortcut
from app.api.dispatch.runtime import Runtime
from app.api.http.access import Access, who_is_served
from app.api.http.gate import Gate
from app.api.http.problems import problem
from app.api.monitoring.metrics import Metrics
from app.api.openapi import document
from app.api.page import preview
from app.api.page import routes as page
from app.api.process.supervisor import stop_with_supervisor
from app.api.process.tuning import tune_server
from app.api.process.upgrades import decline_upgrades
from app.api.routes import aliases, distances, inference, models, probes, reference, scoring, streams, versions
from app.settings import Settings
from mahal import __version__
from mahal.options import option_error

DESCRIPTION = """Finds the unusual rows of a table by their Mahalanobis distance.

Try **detect** first. To judge rows that come later, **fit** a model and then **score** against it.
Every route that takes rows also takes a file: choose `multipart/form-data` as the request body.

The examples work from top to bottom, again and again. They change only the models `example`, `example-series` and
`example-known`. If the service has a key, press **Authorize**."""


def create_app(settings: Settings) -> FastAPI:
    """Return the ASGI app, with its routes, its middleware and its OpenAPI document."""
    metrics = Metrics()

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        tune_server()
        decline_upgrades()
        stop_with_supervisor()
        async with aclosing(Runtime(settings, metrics)) as runtime:
            app.state.runtime = runtime
            logs.log("info", "database", location=runtime.registry.location)
            logs.log("info", "access", served=who_is_served(settings))
            yield

    app = FastAPIOffline(
        title="mahalanobis-service",
        version=__version__,
        description=DESCRIPTION,
        lifespan=lifespan,
        redirect_slashes=False,
        # FastAPI's own telemetry would record exception messages, and those may quote users' cells.
        telemetry={"tracing": False, "metrics": False, "logs": False},
        docs_url=None,
        redoc_url=None,
        static_url=reference.FILES,
        exception_handlers={HTTPException: _no_such_route, RequestValidationError: _invalid_option},
    )
    # Routes are tried in order, so the busiest go first. Including a router would add a level to every lookup.
    parts = scoring, models, versions, aliases, streams, inference, distances, probes, reference, page, preview
    app.router.routes[:0] = [route for part in parts for route in part.router.routes]
    busiest = [each for each in app.routes if isinstance(each, CallRoute) and each.name in ("score", "infer")]
    app.state.access = Access(settings)
    gated = partial(Gate, settings=settings, metrics=metrics)
    app.add_middleware(gated)
    app.middleware_stack = Shortcut(app.build_middleware_stack(), busiest, gated)
    app.openapi = cache(lambda: document.document_of(app))  # type: ignore[method-assign]
    return app


async def _no_such_route(request: Request, error: HTTPException) -> Response:
    code = "method-not-allowed" if error.status_code == 405 else "not-found"
    detail = f"No route takes {request.method[:10]} at this path. The routes are listed at /docs."
    path = request.scope["path"].removeprefix(request.scope.get("root_path", ""))
    headers = {"allow": _methods_at(request, path)} if error.status_code == 405 else None
    return problem(path, error.status_code, code, detail, headers=headers)


def _methods_at(request: Request, path: str) -> str:
    """List the methods served at a path. Starlette names only its first route's, and static files have no route."""
    routes = (each for each in request.app.routes if isinstance(each, Route) and each.path_regex.match(path))
    return ", ".join(sorted({method for route in routes for method in route.methods or ()} or {"GET", "HEAD"}))


async def _invalid_option(request: Request, error: RequestValidationError) -> Response:
    first = error.errors()[0]
    raise option_error(first | {"loc": first["loc"][1:]})  # The first part says where it stood, such as the query.
