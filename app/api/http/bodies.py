"""Takes a request's payload out of its compression and its form."""

import io
from functools import partial
from typing import NamedTuple, cast

from python_multipart import create_form_parser
from python_multipart.multipart import Field, File

from app.reading import RawOptions
from mahal.errors import UnreadableError, UnsupportedFormatError, quoted
from mahal.tables import Limits, decompress


class Payload(NamedTuple):
    """A table's bytes and media type. `raw_options` are the other fields of a form, which count as options."""

    body: bytes
    media_type: str | None
    raw_options: RawOptions = ()


def unwrap(body: bytes, media_type: str | None, encoding: str | None, limits: Limits) -> Payload:
    """Undo the Content-Encoding, and take the file out of a multipart form."""
    match encoding and encoding.strip().lower():
        case None | "" | "identity":
            pass
        case "gzip" | "x-gzip":
            body = decompress(body, "gzip", limits)
        case "deflate":
            body = decompress(body, "deflate", limits)
        case other:
            raise UnsupportedFormatError(f"Content-Encoding {quoted(other)} is not read. Use gzip, or none.")
    return _from_form(body, media_type or "") if is_form(media_type) else Payload(body, media_type)


def is_form(media_type: str | None) -> bool:
    return media_type is not None and media_type[:19].lower() == "multipart/form-data"


def _from_form(body: bytes, media_type: str) -> Payload:
    fields: list[Field] = []
    files: list[File] = []
    try:
        config = {"MAX_MEMORY_FILE_SIZE": len(body), "MAX_FIELD_SIZE": len(body)}
        parser = create_form_parser({"Content-Type": media_type.encode("latin-1")}, fields.append, files.append, config)
        for piece in iter(partial(io.BytesIO(body).read, 2**20), b""):
            parser.write(piece)
        parser.finalize()
        parts = [(each.field_name, each.value or b"") for each in fields]
        parts += [(each.field_name, cast(io.BytesIO, each.file_object).getvalue()) for each in files]
        raw_options = tuple(
            ((name or b"").decode(), value.decode()) for name, value in parts if name != b"file" and value
        )
    except ValueError as error:
        raise UnreadableError(
            f"The form cannot be read: {quoted(error, 120)}. Send the table as in curl -F file=@x.csv."
        ) from None
    tables = [value for name, value in parts if name == b"file"]
    if len(tables) != 1:
        raise UnreadableError("The form must have exactly one field named 'file'. Send it as in curl -F file=@x.csv.")
    return Payload(tables[0], None, raw_options)
