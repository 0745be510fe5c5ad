"""Decides who may do what. A route is closed unless it is named here."""

import ipaddress
import re
from collections.abc import Mapping
from functools import lru_cache
from hmac import compare_digest

from app.settings import Settings
from mahal.errors import ForbiddenError, UnauthenticatedError

PROBES = frozenset({"/healthz", "/readyz", "/v2/health/live", "/v2/health/ready"})
# These hold no data and no model, and a browser must load them before it can send a key.
_PUBLIC = re.compile(r"/(|docs|redoc|openapi\.json|metrics|static/.*|static-offline-docs/.*)")
_READING_POSTS = (
    "/score",
    "/infer",
    "/whiten",
    "/drift",
    "/evaluate",
    "/v1/detect",
    "/v1/distances",
    "/v1/preview",
    "/v2/repository/index",
)
_STREAMS = re.compile(r"/api/v1/models/[^/]+/streams")
_HOST = re.compile(rb"(?:\[(?P<v6>[^\]]+)\]|(?P<name>[^:]+))(?::\d+)?")
# Proxies add these. uvicorn may also have taken the client's address from X-Forwarded-For, which anyone can send.
_RELAYED = frozenset(
    {b"forwarded", b"via", b"x-real-ip", b"x-client-ip", b"true-client-ip", b"cf-connecting-ip"}
    | {b"x-forwarded-%s" % part for part in (b"for", b"host", b"proto", b"port", b"server", b"scheme", b"prefix")}
)
_REMEDY = "To serve others, set MAHAL_API_KEY and send it as a bearer token, or set MAHAL_AUTH=off behind a gateway."


class Access:
    """Checks requests against the keys, or with no key set, that they come from this machine."""

    def __init__(self, settings: Settings) -> None:
        self._mode = settings.auth
        keys = settings.api_key, settings.score_key, settings.metrics_key
        self._api_key, self._score_key, self._metrics_key = (
            key.get_secret_value().strip().encode() if key else None for key in keys
        )

    def has_metrics_key(self, headers: Mapping[bytes, bytes]) -> bool:
        """Tell whether a request has the key that opens all of `/metrics`, and nothing else."""
        return _matches(_token_in(headers), self._metrics_key)

    def check(self, method: str, path: str, headers: Mapping[bytes, bytes], client: str | None) -> None:
        """Raise unless the request may be served. `client` is the caller's address."""
        if path in PROBES or self._mode == "off" or (path == "/metrics" and self.has_metrics_key(headers)):
            return
        if self._api_key is None:
            self._require_local(headers, client)
        elif not (method in ("GET", "HEAD") and _PUBLIC.fullmatch(path)):
            self._require_key(_token_in(headers), _suits_score_key(method, path))

    def _require_key(self, token: bytes, suits_score_key: bool) -> None:
        if _matches(token, self._api_key):
            return
        if not _matches(token, self._score_key):
            raise UnauthenticatedError("The key is missing or wrong. Send the header 'Authorization: Bearer KEY'.")
        if not suits_score_key:
            raise ForbiddenError(
                "This key may read and score, but not change models or list streams. Use the MAHAL_API_KEY."
            )

    def _require_local(self, headers: Mapping[bytes, bytes], client: str | None) -> None:
        """Raise unless the caller is local. Host and Origin stop a web page from calling through a browser."""
        host = headers.get(b"host", b"")
        origin = headers.get(b"origin")
        if not _RELAYED.isdisjoint(headers):
            raise ForbiddenError(f"With no key set, requests that come through a proxy are not served. {_REMEDY}")
        if self._mode != "host" and not (client and _is_loopback(client)):
            raise ForbiddenError(f"With no key set, only this machine is served. {_REMEDY}")
        if not _is_loopback_host(host):
            raise ForbiddenError(f"With no key set, the service answers only as localhost. {_REMEDY}")
        if origin is not None and origin.partition(b"://")[2].lower() != host.lower():
            raise ForbiddenError(f"With no key set, pages from other origins are not served. {_REMEDY}")


def _token_in(headers: Mapping[bytes, bytes]) -> bytes:
    scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
    return token.strip() if scheme.lower() == b"bearer" else b""


def _matches(token: bytes, key: bytes | None) -> bool:
    return bool(token and key and compare_digest(token, key))


def _suits_score_key(method: str, path: str) -> bool:
    """Return whether the score key is enough for this request."""
    if _STREAMS.match(path):
        return method == "DELETE"  # A caller may reset a stream whose name it knows, but not learn the others' names.
    return method in ("GET", "HEAD") or (method == "POST" and path.endswith(_READING_POSTS))


def who_is_served(settings: Settings) -> str:
    """Say in a sentence who is served, for the start-up log."""
    if settings.auth == "off":
        return "Everyone, with no key, as MAHAL_AUTH is off."
    if settings.api_key:
        return "Anyone who sends a key."
    callers = "Anyone who reaches this port as localhost" if settings.auth == "host" else "This machine alone"
    return f"{callers}, with no key. A proxy can make others look local, so set MAHAL_API_KEY before you add one."


@lru_cache(maxsize=64)
def _is_loopback_host(host: bytes) -> bool:
    match = _HOST.fullmatch(host.lower())
    name = (match["v6"] or match["name"]).decode("latin-1") if match else ""
    return name == "localhost" or _is_loopback(name)


@lru_cache(maxsize=64)
def _is_loopback(text: str) -> bool:
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return False
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback
