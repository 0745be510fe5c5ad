"""Requests to a running service: retries, and its problems as the library's errors."""

import time
from collections.abc import Mapping
from typing import Any

import httpx
import orjson

from mahal.errors import BusyError, InvalidOptionError, MahalError, Place, ServiceError, error_with_code, quoted

LONGEST_WAIT_SECONDS = 30


class Transport:
    def __init__(self, url: str, key: str | None, timeout: float | None, retries: int) -> None:
        headers = {"authorization": f"Bearer {key}"} if key else {}
        self._http = httpx.Client(base_url=url if "://" in url else f"http://{url}", headers=headers, timeout=timeout)
        self._retries = retries

    def request(
        self,
        method: str,
        path: str,
        query: Mapping[str, Any] | None = None,
        *,
        is_write: bool = False,
        **content: Any,
    ) -> httpx.Response:
        """A 503 is tried again, but for a write only if the service says that it was too busy to begin.

        After any other failure, the write may have been stored.
        """
        for retries_left in range(self._retries, -1, -1):
            try:
                response = self._http.request(method, path, params=query, **content)
            except httpx.InvalidURL as failure:
                raise InvalidOptionError(
                    f"The options do not fit in a URL: {failure}. Send only the columns to use, and name fewer."
                ) from None
            except httpx.HTTPError as failure:
                unsure = is_write and not isinstance(failure, httpx.ConnectError | httpx.ConnectTimeout)
                remedy = "Check whether it was stored before you repeat it" if unsure else "Check that it is running"
                raise ServiceError(f"The service gave no answer: {quoted(failure, 160)}. {remedy}.") from failure
            if response.is_success:
                return response
            error = _error_of(response)
            if not (retries_left and response.status_code == 503 and (isinstance(error, BusyError) or not is_write)):
                break
            wait = response.headers.get("retry-after", "")
            time.sleep(min(int(wait) if wait.isdecimal() else 1, LONGEST_WAIT_SECONDS))
        raise error

    def close(self) -> None:
        self._http.close()


def _error_of(response: httpx.Response) -> MahalError:
    try:
        problem = orjson.loads(response.content)
        kind = error_with_code(problem["type"].removeprefix("urn:mahal:problem:"))
        return kind(problem["detail"], [Place(**place) for place in problem.get("errors") or ()])
    except (ValueError, LookupError, TypeError, AttributeError):  # A proxy's answer, or another service's.
        return ServiceError(f"The answer is {response.status_code}: {quoted(response.text, 160)}. Check the URL.")
