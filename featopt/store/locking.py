"""Who may write to a folder."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from featopt.errors import InputError

LOCK = ".lock"


def check_writable(folder: Path) -> None:
    """Fail now, and not after the search, if a result could not be saved in `folder`."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(f"Cannot write to the folder {folder}: {error.strerror}.") from None


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """For one writer. The system frees the lock when its process ends, even by a kill."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(folder.resolve() / LOCK, timeout=0, is_singleton=True)
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"Another run is writing to {folder}. Name another folder.") from None
    except OSError as error:
        raise InputError(f"Cannot write to the folder {folder}: {error.strerror}.") from None
    try:
        yield
    finally:
        lock.release()
