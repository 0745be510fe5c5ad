"""A large body is written to a file in memory as it arrives, and a worker reads it there."""

import asyncio
import io
import mmap
import os
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from starlette.requests import ClientDisconnect

from app.api.dispatch import receiving
from app.api.dispatch.placement import THREAD_BYTES
from app.api.jobs import body_files
from app.api.jobs.body_files import BodyFile, BodyFiles
from app.api.jobs.capacity import FREE_BYTES, Capacity
from app.api.jobs.spools import can_share_memory
from app.settings import Settings
from mahal.errors import TooLargeError, UnreadableError
from mahal.tables import Limits, read_table, write_table
from tests.servers import new_name, ok, refused

needs_memory_files = pytest.mark.skipif(not can_share_memory(), reason="This Python has no files in memory.")


def received(pieces, declared, most_bytes=2**26):
    """The body that the pieces make up, and how much of the server's memory it took. None is a hang-up."""
    capacity = Capacity(Settings())
    runtime = SimpleNamespace(capacity=capacity, limits=Limits(max_bytes=most_bytes), body_files=BodyFiles(most_bytes))
    free, rest = capacity.free_bytes, list(pieces)

    async def receive():
        piece = rest.pop(0)
        if piece is ...:
            await asyncio.Event().wait()
        return {"type": "http.disconnect"} if piece is None else {"type": "", "body": piece, "more_body": bool(rest)}

    async def run():
        receiver = receiving.Receiver(receive, runtime)
        try:
            body = await receiver.read(declared)
            assert await receiver.read(declared) is body
            return bytes(body.shared.mapped()) if isinstance(body, BodyFile) else body, free - capacity.free_bytes
        finally:
            receiver.release()
            runtime.body_files.drop_kept()
            assert capacity.free_bytes == free

    return asyncio.run(run())


@pytest.mark.parametrize("size", [0, 10, FREE_BYTES + 1, THREAD_BYTES + 1])
@pytest.mark.parametrize("is_declared", [True, False])
def test_pieces_make_up_the_body(rng, size, is_declared):
    body = rng.bytes(size)
    pieces = body[:3], body[3 : size // 2], b"", body[max(3, size // 2) :]
    assert received(pieces, size * is_declared) == (body, size * (size > FREE_BYTES))


@pytest.mark.parametrize("declared", [0, 2 * FREE_BYTES, THREAD_BYTES + 1])
def test_a_body_that_stalls_or_breaks_off_gives_back_its_share(monkeypatch, declared):
    monkeypatch.setattr(receiving, "STALL_SECONDS", 0)
    with pytest.raises(UnreadableError, match="stalled"):
        received([b"1", bytes(FREE_BYTES), ...], declared)
    with pytest.raises(ClientDisconnect):
        received([b"1", bytes(FREE_BYTES), None], declared)


def test_a_body_without_a_length_is_held_to_the_limit():
    with pytest.raises(TooLargeError):
        received([bytes(600), bytes(600)], 0, most_bytes=1000)


@needs_memory_files
def test_a_kept_file_shows_only_its_present_body_and_then_frees_its_pages(monkeypatch):
    monkeypatch.setattr(body_files, "KEPT_SECONDS", 0)

    async def run():
        files = BodyFiles(2**20)
        first = files.lend(100)
        first.write(b"a longer body")
        assert first.shared.mapped() == b"a longer body"
        files.take_back(first)
        again, other = files.lend(100), files.lend(100)
        assert again is first and other is not first
        await asyncio.sleep(0.01)  # A file that is lent out does not expire.
        again.write(b"short")
        other.write(b"other")
        assert (again.shared.mapped(), again.head(100), other.shared.mapped()) == (b"short", b"short", b"other")

        with again.address.open() as older, other.address.open() as newer:
            files.take_back(again)
            files.take_back(other)
            assert not os.fstat(older.fileno()).st_blocks and os.fstat(newer.fileno()).st_blocks
            await asyncio.sleep(0.01)
            assert not os.fstat(newer.fileno()).st_blocks

    asyncio.run(run())


@needs_memory_files
def test_a_short_body_does_not_hold_the_pages_of_a_long_one():
    async def run():
        files = BodyFiles(2**26)
        file = files.lend(2**26)
        file.write(bytes(2**26))
        files.take_back(file)
        with files.lend(2**22).address.open() as reused:
            assert os.fstat(reused.fileno()).st_blocks * 512 == 2**22

    asyncio.run(run())


def test_no_file_is_lent_where_its_pages_could_not_be_freed(monkeypatch):
    monkeypatch.setattr(mmap, "MADV_REMOVE", -1, raising=False)
    assert BodyFiles(100).lend(100) is None


def test_no_file_is_lent_where_it_would_be_on_a_disk(monkeypatch):
    monkeypatch.delattr("os.memfd_create", raising=False)
    assert BodyFiles(100).lend(100) is None


@pytest.mark.parametrize("form", ["csv", "parquet", "arrow", "arrow file"])
def test_a_view_is_read_as_its_bytes_are(form):
    columns = {"a": [1.5, 2.5], "b": [3.5, 4.5]}
    file = io.BytesIO()
    with pa.ipc.new_file(file, pa.table(columns).schema) as writer:
        writer.write_table(pa.table(columns))
    body = file.getvalue() if form == "arrow file" else write_table(columns, form, {})
    table = read_table(memoryview(body + b"an earlier body")[: len(body)])
    assert table.names == ("a", "b") and np.array(table.columns).tolist() == list(columns.values())


def test_large_bodies_follow_one_another(server, rng):
    for n_rows, form in (500_000, "parquet"), (450_000, "arrow"):
        rows = rng.normal(size=(n_rows, 10))
        body = write_table({f"x{at}": column for at, column in enumerate(rows.T)}, form, {})
        assert len(body) > THREAD_BYTES
        assert server.fit(body, method="classical")["mean"] == pytest.approx(rows.mean(axis=0))
    assert "damaged" in refused(server.post("detect", body[:-1000]), 400)
    spaced = b'{"mean": [0], "covariance": [[1]]}' + b" " * THREAD_BYTES
    assert ok(server.http.put(f"/api/v1/models/{new_name()}", content=spaced), 201)["mean"] == [0]
