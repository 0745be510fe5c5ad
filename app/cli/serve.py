"""Run `mahal serve`."""

import os
import signal
import sys
from argparse import Namespace
from contextlib import ExitStack
from tempfile import TemporaryDirectory

import uvicorn

from app.registry import Registry
from app.settings import Settings
from mahal.errors import InvalidOptionError

_LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "handlers": {"json": {"class": "app.api.logs.Handler"}},
    "root": {"handlers": ["json"], "level": "WARNING"},
    # The form parser's warnings quote bytes of the body.
    "loggers": {"uvicorn": {"level": "INFO"}, "app": {"level": "INFO"}, "python_multipart": {"level": "CRITICAL"}},
}


def serve(arguments: Namespace) -> None:
    """Check the arguments and the database, and then run the service under uvicorn until it is stopped."""
    if arguments.database:
        os.environ["MAHAL_DATABASE"] = arguments.database  # Workers are new processes, and read it from there.
    database = Settings.from_environment().database.get_secret_value()
    if arguments.workers < 1 or not 0 <= arguments.port < 2**16:
        raise InvalidOptionError("--workers must be at least 1, and --port between 0 and 65535.")
    if arguments.workers > 1 and database == "memory":
        raise InvalidOptionError("Workers cannot share --database memory. Use one worker, or a real database.")
    Registry(database, bytes, cache_bytes=1).close()  # So that a bad database is one line, not a traceback.
    # uvicorn ends by raising the signal again. With the default handler, temporary folders would be left behind.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with ExitStack() as stack:
        if arguments.workers > 1:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = stack.enter_context(TemporaryDirectory(prefix="mahal-"))
        uvicorn.run(
            "app.main:app",
            host=arguments.host,
            port=arguments.port,
            workers=arguments.workers,
            log_config=_LOGGING,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            ws="none",
            # Longer than proxies keep idle connections, so that they never reuse one just as it closes.
            timeout_keep_alive=75,
        )
