"""Runs a server for as long as a client is connected, then ends every process that it started.

The system closes a connection however its client dies, so no server outlives even a killed
notebook kernel. Run by path, as SOCKET LOG PORT COMMAND...: it imports no featopt.
"""

import os
import select
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

_GRACE_SECONDS = 15
_POLL_SECONDS = 0.1


def supervise(listener: socket.socket, port: str, command: list[str]) -> list[socket.socket]:
    """Tells each client the port. Returns the last ones, who wait until the GPU is free."""
    server = subprocess.Popen(command, start_new_session=True)
    signals: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: signals.append(number))
    clients: list[socket.socket] = []
    while server.poll() is None and not signals:
        ready, _, _ = select.select([listener, *clients], [], [], _POLL_SECONDS)
        if listener in ready:
            clients.append(listener.accept()[0])
            with suppress(OSError):  # it has left again
                clients[-1].sendall(port.encode())
        elif ready and len(ready) == len(clients):
            break
        else:
            for client in ready:  # all that a client ever says is that it leaves
                clients.remove(client)
                client.close()

    with suppress(ProcessLookupError, subprocess.TimeoutExpired):
        os.killpg(server.pid, signal.SIGTERM)
        server.wait(_GRACE_SECONDS)
    # Workers can outlive the server that started them, and they hold the GPU.
    with suppress(ProcessLookupError):
        os.killpg(server.pid, signal.SIGKILL)
    server.wait()
    return clients


if __name__ == "__main__":
    if os.fork():  # Ray kills a worker's children, which would leave the server on its GPU
        sys.exit()
    descriptor, log, port, *command = sys.argv[1:]
    with socket.socket(fileno=int(descriptor)) as listener:
        try:
            last_clients = supervise(listener, port, command)
        finally:
            for path in (log, listener.getsockname()):
                Path(path).unlink(missing_ok=True)
