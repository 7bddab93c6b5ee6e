"""The disk cache of feature values and model replies."""

import hashlib
import json
import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import platformdirs

from featopt.errors import FeatoptError

FOLDER_VARIABLE = "FEATOPT_CACHE_DIR"
FILE_NAME = "cache-v1.sqlite"  # the format's version is in the name, so releases can share a folder


def digest(*parts: Any) -> str:
    """A key for JSON-like parts. The order of a dict counts, since it does in a prompt."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


class Cache:
    """JSON by key, shared safely between threads and processes.

    With `on_disk` false it lasts as long as the object: for a model that has no stable identity.
    """

    def __init__(self, on_disk: bool = True) -> None:
        folder = Path(os.environ.get(FOLDER_VARIABLE) or platformdirs.user_cache_dir("featopt"))
        self._path = folder.expanduser() / FILE_NAME if on_disk else None
        self._lock = threading.Lock()
        with self._guard():
            if self._path:
                self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._database = sqlite3.connect(
                self._path or ":memory:", timeout=60, check_same_thread=False
            )
            self._database.execute(
                "CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value TEXT NOT NULL)"
            )

    def get(self, key: str) -> Any | None:
        with self._guard():
            query = self._database.execute("SELECT value FROM entries WHERE key = ?", (key,))
            row = query.fetchone()
        return None if row is None else json.loads(row[0])

    def put(self, entries: dict[str, Any]) -> None:
        rows = [(key, json.dumps(value)) for key, value in entries.items()]
        with self._guard(), self._database:
            self._database.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?)", rows)

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except (sqlite3.Error, OSError) as error:
            raise FeatoptError(
                f"The cache at {self._path} cannot be used: {error}. "
                f"Delete it if it is damaged, or name another folder in {FOLDER_VARIABLE}."
            ) from error
