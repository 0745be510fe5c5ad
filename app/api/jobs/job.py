"""Holds a request as plain data, which can go to a worker process."""

from dataclasses import dataclass
from typing import NamedTuple

from app.api.http.bodies import is_form, unwrap
from app.api.jobs.model_cache import ModelCache
from app.api.options import VersionOptions
from app.reading import OptionsT, RawOptions, read
from mahal import Model
from mahal.options import Options
from mahal.tables import Limits, Table
from mahal.tables.inputs import ANY_TABLE, Expected

# The models that a worker has loaded lately.
_loaded = ModelCache(128 * 2**20)


class ModelKey(NamedTuple):
    """A stored version. Its `token` is never used for another document. It was asked for by `alias`, if any."""

    name: str
    version: int
    token: int
    alias: str | None = None


class ModelNeededError(Exception):
    """Asks the server to send the job again with a model's document. Its arguments are the name and the version.

    The server cannot know beforehand which models a worker holds, nor which one an unread body names.
    """


class StreamState(NamedTuple):
    """A stream's name and stored state. The state is None if the stream has not begun."""

    name: str
    state: bytes | None


@dataclass(slots=True)
class Job:
    """A request's data. In the server's own process the model is `loaded`.

    A worker has loaded the model before, or is sent its `document`.
    """

    headers: dict[bytes, bytes]
    raw_options: RawOptions
    limits: Limits
    body: bytes | memoryview = b""
    key: ModelKey | None = None
    document: bytes = b""
    loaded: Model | None = None
    is_in_thread: bool = False
    stream: StreamState | None = None

    @property
    def state_size(self) -> int:
        """Return the bytes of the stream's state, or 0 without one."""
        return len(self.stream.state or b"") if self.stream else 0

    def header(self, name: bytes) -> str | None:
        value = self.headers.get(name)
        return None if value is None else value.decode("latin-1")

    def model(self) -> Model:
        """Return the job's model, or raise ModelNeededError if this worker neither holds it nor was sent it."""
        if self.loaded:
            return self.loaded
        assert self.key
        model = _loaded.get(self.key.token)
        if model is None:
            if not self.document:
                raise ModelNeededError(self.key.name, self.key.version)
            model = Model.from_json(self.document)
            _loaded.add(self.key.token, model)
        return model

    def require_version(self, options: Options) -> None:
        """Raise ModelNeededError if the body names another version than the one that the job was sent with."""
        if (
            self.key
            and isinstance(options, VersionOptions)
            and options.version not in (None, self.key.version, self.key.alias)
        ):
            raise ModelNeededError(self.key.name, options.version)

    def payload(self) -> tuple[bytes, str | None]:
        """Return the body without its wrapping, and its media type. The other fields of a form join the options."""
        body, media_type = self._unwrapped()
        return bytes(body), media_type

    def table(self, kind: type[OptionsT], expected: Expected = ANY_TABLE) -> tuple[Table, OptionsT]:
        """Return the posted table, and the options from the query, the form and the JSON body."""
        body, media_type = self._unwrapped()
        table, options = read(body, media_type, kind, self.raw_options, self.limits, expected)
        self.require_version(options)
        return table, options

    def _unwrapped(self) -> tuple[bytes | memoryview, str | None]:
        """Return the payload. A view of a file stays one, unless it was wrapped."""
        media_type = self.header(b"content-type")
        if b"content-encoding" not in self.headers and not is_form(media_type):
            return self.body, media_type
        payload = unwrap(bytes(self.body), media_type, self.header(b"content-encoding"), self.limits)
        self.raw_options += payload.raw_options
        return payload.body, payload.media_type
