"""Runs a command until standard input closes, then ends every process that it started.

The parent holds the other end of that pipe, and the system closes it however the parent dies,
so no server outlives even a killed notebook kernel. Run by path: it imports no featopt.
"""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

_GRACE_SECONDS = 15


def supervise(command: list[str]) -> int:
    server = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)
    time_to_stop = threading.Event()

    def watch_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        time_to_stop.set()

    def watch_server() -> None:
        server.wait()
        time_to_stop.set()

    signal.signal(signal.SIGTERM, lambda *_: time_to_stop.set())
    for watch in (watch_parent, watch_server):
        threading.Thread(target=watch, daemon=True).start()
    time_to_stop.wait()

    with suppress(ProcessLookupError, subprocess.TimeoutExpired):
        os.killpg(server.pid, signal.SIGTERM)
        server.wait(_GRACE_SECONDS)
    # Workers can outlive the server that started them, and they hold the GPU.
    with suppress(ProcessLookupError):
        os.killpg(server.pid, signal.SIGKILL)
    return server.wait()


if __name__ == "__main__":
    sys.exit(supervise(sys.argv[1:]))
