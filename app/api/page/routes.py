"""Serves the web page at `/` and its files."""

import mimetypes
from pathlib import Path

from fastapi import APIRouter
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles

from mahal.report.style import STYLE_SOURCE

FILES = Path(__file__).with_name("static")
# The report is parsed under this policy too, with its own style sheet.
POLICY = (
    f"default-src 'none'; script-src 'self'; style-src 'self' {STYLE_SOURCE}; connect-src 'self'; img-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_PAGE = Path(__file__).with_name("page.html").read_bytes()

# Windows takes these from its registry, where a script may be text/plain, and browsers then refuse to run it.
for suffix, media_type in {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}.items():
    mimetypes.add_type(media_type, suffix)

router = APIRouter()
router.mount("/static", StaticFiles(directory=FILES))


@router.api_route("/", methods=["GET", "HEAD"], include_in_schema=False)
async def page() -> HTMLResponse:
    return HTMLResponse(_PAGE, headers={"content-security-policy": POLICY, "cache-control": "no-cache"})
