"""Send requests to a running service, retry them where that is safe, and raise its problems as the library's errors."""

import re
import time
from collections.abc import Mapping
from functools import lru_cache, partial
from typing import Any

import httpx
import orjson

from mahal.errors import BusyError, InvalidOptionError, MahalError, Place, ServiceError, error_with_code, quoted

LONGEST_WAIT_SECONDS = 30
# No header can hold a control character other than a tab, and UTF-8 has no surrogates.
_UNSENDABLE = re.compile(r"[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]")


class Transport:
    """An HTTP connection to the service, which sends the key with every request."""

    def __init__(self, url: str, key: str | None, timeout: float | None, retries: int) -> None:
        self._key = _checked_key(key or "")
        headers = {b"authorization": f"Bearer {self._key}".encode()} if self._key else {}
        self._http = httpx.Client(base_url=url if "://" in url else f"http://{url}", headers=headers, timeout=timeout)
        self._http.headers.encoding = "utf-8"  # httpx has settled on ASCII, and its decoding error would hold the key.
        self._retries = retries
        # httpx parses a relative URL three times, which takes a tenth of a small request.
        self._url = lru_cache(maxsize=64)(partial(_absolute_url, self._http))

    def request(
        self,
        method: str,
        path: str,
        query: Mapping[str, Any] | None = None,
        *,
        is_write: bool = False,
        **content: Any,
    ) -> httpx.Response:
        """Send a request, and return the successful response or raise the service's error.

        A 503 is tried again, but for a write only if the service says that it was too busy to begin. After any other
        failure, the write may have been stored.
        """
        for retries_left in range(self._retries, -1, -1):
            try:
                url = self._url(path, str(httpx.QueryParams(query)))
                response = self._http.request(method, url, **content)
            except httpx.InvalidURL as failure:
                raise InvalidOptionError(
                    f"The options do not fit in a URL: {failure}. Send only the columns to use, and name fewer."
                ) from None
            except httpx.HTTPError as failure:
                may_be_stored = is_write and not isinstance(failure, httpx.ConnectError | httpx.ConnectTimeout)
                remedy = (
                    "Check whether it was stored before you repeat it" if may_be_stored else "Check that it is running"
                )
                raise ServiceError(f"The service gave no answer: {quoted(failure, 160)}. {remedy}.") from failure
            if response.is_success:
                return response
            error = _error_of(response, self._key)
            is_safe_to_repeat = isinstance(error, BusyError) or not is_write
            if not (retries_left and response.status_code == 503 and is_safe_to_repeat):
                break
            wait = response.headers.get("retry-after", "")
            time.sleep(min(int(wait) if wait.isdecimal() else 1, LONGEST_WAIT_SECONDS))
        raise error

    def close(self) -> None:
        self._http.close()


def _absolute_url(http: httpx.Client, path: str, query: str) -> httpx.URL:
    return http.build_request("GET", path, params=query).url


def _checked_key(key: str) -> str:
    """Return the key without the white space around it. Raise if it cannot be sent, as httpx's error would quote it."""
    key = key.strip()
    if _UNSENDABLE.search(key):
        raise InvalidOptionError(
            "The key holds a line break, a control character or bytes that are not UTF-8. Pass the key alone, as text."
        )
    return key


def _error_of(response: httpx.Response, key: str) -> MahalError:
    """Return the error that a reply stands for, without the key, which a gateway's refusal may quote."""
    try:
        problem = orjson.loads(response.content)
        kind = error_with_code(problem["type"].removeprefix("urn:mahal:problem:"))
        return kind(problem["detail"], [Place(**place) for place in problem.get("errors") or ()])
    except (ValueError, LookupError, TypeError, AttributeError):  # A proxy's answer, or another service's.
        text = response.text.replace(key, "[key]") if key else response.text
        return ServiceError(f"The answer is {response.status_code}: {quoted(text, 160)}. Check the URL.")
