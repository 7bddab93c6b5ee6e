"""A hold on a supervised server. A user's processes that ask for the same one share it."""

import multiprocessing
import os
import select
import socket
import stat
import subprocess
import sys
import tempfile
import threading
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

import filelock

from featopt.errors import ModelError

_LOG_LINES_SHOWN = 40
_SECONDS_BETWEEN_JOBS = 10  # that a pool's worker holds on, so that its next fit finds the server


class Launch(NamedTuple):
    command: list[str]
    environment: Mapping[str, str]
    port: int


class Lease:
    """`launch` is asked only if no server of this `key` runs."""

    def __init__(self, key: str, launch: Callable[[], Launch]) -> None:
        stem = _private_folder() / key[:16]
        with filelock.FileLock(stem.with_suffix(".lock")):
            self._connection, self._log, self.port = _join(stem) or _start(stem, launch())
        self._held = self._connection, self._log, os.getpid()
        self._dropped = weakref.finalize(self, _drop, *self._held)

    def has_ended(self) -> bool:
        watcher = select.poll()
        watcher.register(self._connection, select.POLLIN)
        return bool(watcher.poll(0))

    def release(self) -> None:
        """The last holder waits until the server has stopped."""
        if self._dropped.detach():
            _leave(*self._held)

    def log_tail(self) -> list[str]:
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").splitlines()
        # A worker's error is the cause, and the server's own traceback then buries it.
        causes = [line for line in lines[:-_LOG_LINES_SHOWN] if "Error:" in line][-5:]
        return causes + lines[-_LOG_LINES_SHOWN:]


_Hold = tuple[socket.socket, IO[bytes], int]


def _join(stem: Path) -> _Hold | None:
    """A server that is stopping answers nobody, and hangs up once it has stopped."""
    connection = socket.socket(socket.AF_UNIX)
    with suppress(OSError):
        connection.connect(str(stem))
        if port := connection.recv(16):
            return connection, stem.with_suffix(".log").open("rb"), int(port)
    connection.close()
    return None


def _start(stem: Path, launch: Launch) -> _Hold:
    log_path, connection = stem.with_suffix(".log"), socket.socket(socket.AF_UNIX)
    for left_behind in (stem, log_path):
        left_behind.unlink(missing_ok=True)
    log = log_path.open("a+b")
    with socket.create_server(str(stem), family=socket.AF_UNIX) as listener:
        connection.connect(str(stem))
        arguments = [
            Path(__file__).with_name("supervisor.py"),
            listener.fileno(),
            log_path,
            launch.port,
        ]
        subprocess.run(
            [sys.executable, "-I", *map(str, arguments), *launch.command],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=subprocess.STDOUT,
            env=launch.environment,
            pass_fds=[listener.fileno()],
            start_new_session=True,  # Ctrl-C must reach us first, so that we stop it in order
        )
    with suppress(OSError):  # it has ended at once, as `has_ended` will tell
        connection.recv(16)
    return connection, log, launch.port


def _drop(*held: Any) -> None:
    if multiprocessing.parent_process() is None:
        _leave(*held)
        return
    timer = threading.Timer(_SECONDS_BETWEEN_JOBS, _leave, held)
    timer.daemon = True
    with suppress(RuntimeError):  # Python is ending, which closes the connection too
        timer.start()


def _leave(connection: socket.socket, log: IO[bytes], owner: int) -> None:
    with connection, log, suppress(OSError):
        # A forked child shares the connection. Its close must not end it, nor keep it open.
        if os.getpid() == owner:
            connection.shutdown(socket.SHUT_WR)
            connection.recv(1)


def _private_folder() -> Path:
    """Whoever could write there could have the user's texts sent to a server of their own."""
    folder = Path(tempfile.gettempdir(), f"featopt-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if found.st_uid != os.getuid() or not stat.S_ISDIR(found.st_mode) or found.st_mode & 0o077:
        raise ModelError(f"{folder} is not yours alone. Delete it, or name another TMPDIR.")
    return folder
