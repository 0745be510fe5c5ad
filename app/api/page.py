"""The web page at `/` and its files."""

from pathlib import Path

from fastapi import APIRouter
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles

from mahal.report.style import STYLE_SOURCE

FILES = Path(__file__).with_name("static")
# The report is shown in a frame, which inherits this policy.
POLICY = (
    f"default-src 'none'; script-src 'self'; style-src 'self' {STYLE_SOURCE}; connect-src 'self'; img-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_PAGE = Path(__file__).with_name("page.html").read_bytes()

router = APIRouter()
router.mount("/static", StaticFiles(directory=FILES))


@router.api_route("/", methods=["GET", "HEAD"], include_in_schema=False)
async def page() -> HTMLResponse:
    return HTMLResponse(_PAGE, headers={"content-security-policy": POLICY, "cache-control": "no-cache"})
