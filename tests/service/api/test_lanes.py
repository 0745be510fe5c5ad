"""Who waits for whom, and what a stop does to the jobs in flight."""

import asyncio
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, aclosing
from types import SimpleNamespace

import numpy as np
import psutil

import mahal
from app.api.dispatch.runtime import Runtime
from app.api.jobs.capacity import FREE_BYTES, Capacity, Lane
from app.api.monitoring.metrics import Metrics
from app.settings import Settings
from mahal.errors import BusyError
from tests.servers import PATIENCE, Server, ok, refused, wait_until
from tests.service.api.test_isolation import BEGUN, ENDLESS, as_bytes, busy_workers, is_alive


async def queued(lane, sizes, served):
    async def job(size):
        async with lane.turn(size):
            served.append(size)

    tasks = [asyncio.create_task(job(size)) for size in sizes]
    await asyncio.sleep(0)
    return tasks


def test_a_row_passes_the_batches_that_wait_in_the_small_lane():
    async def order(lane):
        served = []
        async with lane.turn():
            tasks = await queued(lane, [60_000, 60_000, 30], served)
        await asyncio.gather(*tasks)
        return served

    capacity = Capacity(Settings())
    assert asyncio.run(order(capacity.small_scores)) == [30, 60_000, 60_000]
    assert asyncio.run(order(capacity.light)) == [60_000, 60_000, 30]


def test_a_job_that_leaves_gives_up_its_place_or_its_turn():
    async def main():
        lane, served = Lane(1, 3), []
        async with lane.turn():
            tasks = await queued(lane, [1, 2, 3, 4], served)
            tasks[0].cancel()
            await asyncio.sleep(0)
        tasks[1].cancel()  # It has been given the turn, and has not yet run.
        outcomes = await asyncio.gather(*tasks, return_exceptions=True)
        assert served == [3] and isinstance(outcomes[3], BusyError) and not lane.is_full

    asyncio.run(main())


def test_a_model_loads_while_every_other_lane_is_full():
    document = mahal.load({"mean": np.zeros(150), "covariance": np.eye(150)}).to_json()
    assert len(document) > FREE_BYTES
    loaded = []
    stored = SimpleNamespace(document=document, token=1, loaded=None, model=None, adopt=loaded.append)

    async def main():
        async with aclosing(Runtime(Settings(database="memory"), Metrics())) as runtime, AsyncExitStack() as held:
            for lane in runtime.capacity.small_scores, runtime.capacity.light, runtime.capacity.heavy:
                while not lane.is_full:
                    await held.enter_async_context(lane.turn())
            await asyncio.wait_for(runtime.load(stored), PATIENCE)

    asyncio.run(main())
    assert len(loaded[0].features) == 150


def family(server):
    return psutil.Process(server.process.pid).children(recursive=True)


def test_sigterm_to_every_process_lets_the_job_in_flight_finish():
    with Server() as server, ThreadPoolExecutor(1) as pool:
        reply = pool.submit(server.post, "detect", as_bytes(ENDLESS[1][:20_000]), method="classical", lof=5)
        (worker,) = wait_until(lambda: busy_workers(server, BEGUN))
        worker.suspend()  # So that the job is still in flight when the server begins to stop.
        children = family(server)
        for each in *children, server.process:
            each.send_signal(signal.SIGTERM)
        wait_until(lambda: "Shutting down" in server.log)
        worker.resume()
        assert ok(reply.result())["n_rows"] == 20_000
        server.process.wait(PATIENCE)
        wait_until(lambda: not any(map(is_alive, children)))


def test_a_job_that_loses_its_fork_server_is_not_blamed():
    with Server() as server, ThreadPoolExecutor(1) as pool:
        reply = pool.submit(server.post, "detect", as_bytes(ENDLESS[1]), method="classical", lof=5)
        (worker,) = wait_until(lambda: busy_workers(server, BEGUN))
        worker.parent().kill()
        assert "Try again" in refused(reply.result(), 503)
        wait_until(lambda: not is_alive(worker))
