"""What becomes of the workers of `mahal serve` when it is killed."""

import json
import os
import re
import signal
import socket
from contextlib import suppress

from tests.servers import Server, wait_until
from tests.service.api.test_operations import upload


def can_listen_on(port):
    with suppress(OSError), socket.create_server(("127.0.0.1", port)):
        return True
    return False


def test_workers_free_the_port_and_finish_their_requests_when_the_supervisor_is_killed(tmp_path, rng):
    body = json.dumps(rng.normal(size=(30, 2)).tolist()).encode()
    with Server(f"sqlite:///{tmp_path}/mahal.db", workers=2) as server:

        def workers(event):
            return set(re.findall(rf"{event} server process \[(\d+)\]", server.log))

        wait_until(lambda: server.log.count("startup complete") == 2)
        try:
            with upload(server, len(body)) as connection:
                server.process.kill()
                wait_until(lambda: can_listen_on(server.port))
                connection.sendall(body)
                assert connection.recv(100).startswith(b"HTTP/1.1 200")
            wait_until(lambda: len(workers("Finished")) == 2)
        finally:
            for pid in workers("Started") - workers("Finished"):
                with suppress(ProcessLookupError):
                    os.kill(int(pid), signal.SIGKILL)
