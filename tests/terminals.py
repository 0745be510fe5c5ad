"""Commands whose output goes to a terminal."""

import os
import pty
import subprocess
from contextlib import suppress


def run_on_terminal(command, **settings):
    """Its exit code, and what the terminal shows."""
    screen, terminal = pty.openpty()
    with subprocess.Popen(command, stdout=terminal, stderr=terminal, **settings) as process:
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # Linux ends a terminal's output with an error.
            while more := os.read(screen, 65536):
                shown += more
    os.close(screen)
    return process.returncode, shown.decode()
