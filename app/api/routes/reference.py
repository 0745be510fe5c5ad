"""Serves the pages that show the OpenAPI document."""

from pathlib import Path

from fastapi import APIRouter, Request
from fastapi.openapi.docs import get_redoc_html
from fastapi.responses import HTMLResponse, Response

FILES = "/static-offline-docs"

_SWAGGER_UI = Path(__file__).with_name("swagger.html").read_bytes()
_SWAGGER_PLUGINS = Path(__file__).with_name("swagger.js").read_bytes()

router = APIRouter()


@router.get("/docs", include_in_schema=False)
async def swagger_ui() -> HTMLResponse:
    return HTMLResponse(_SWAGGER_UI)


@router.get("/static/swagger.js", include_in_schema=False)
async def swagger_plugins() -> Response:
    return Response(_SWAGGER_PLUGINS, media_type="text/javascript")


@router.get("/redoc", include_in_schema=False)
async def redoc(request: Request) -> HTMLResponse:
    root = request.scope.get("root_path", "")
    page = get_redoc_html(
        openapi_url=f"{root}/openapi.json",
        title=request.app.title,
        redoc_js_url=f"{root}{FILES}/redoc.standalone.js",
        redoc_favicon_url=f"{root}{FILES}/favicon.png",
        with_google_fonts=False,
    )
    page.headers["content-security-policy"] = "img-src 'self' data:"  # ReDoc would fetch its maker's logo.
    return page
