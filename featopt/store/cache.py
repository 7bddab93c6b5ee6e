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


def cache_folder() -> Path | None:
    """None if the user wants nothing stored."""
    if (named := os.environ.get(FOLDER_VARIABLE, "")).lower() == "none":
        return None
    return Path(named or platformdirs.user_cache_dir("featopt")).expanduser()


class Database:
    """JSON by key, shared safely between threads and processes. Each write is atomic."""

    def __init__(self, path: Path | None, subject: str, remedy: str) -> None:
        self._subject, self._remedy = f"{subject} at {path}", remedy
        self._lock = threading.Lock()
        with self._guard():
            if path:
                path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._sqlite = sqlite3.connect(path or ":memory:", timeout=60, check_same_thread=False)
            self._sqlite.execute(
                "CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value TEXT NOT NULL)"
            )

    def find(self, keys: list[str]) -> dict[str, Any]:
        """The entries of those keys that have one."""
        query = "SELECT key, value FROM entries WHERE key IN (SELECT value FROM json_each(?))"
        with self._guard():
            rows = self._sqlite.execute(query, (json.dumps(keys),))
            return {key: json.loads(value) for key, value in rows}

    def put(self, entries: dict[str, Any]) -> None:
        """Each call waits for the disk, so give many at once."""
        rows = [(key, json.dumps(value)) for key, value in entries.items()]
        with self._guard(), self._sqlite:
            self._sqlite.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?)", rows)

    def delete(self, prefix: str) -> None:
        with self._guard(), self._sqlite:
            self._sqlite.execute("DELETE FROM entries WHERE key LIKE ?", (f"{prefix}%",))

    def close(self) -> None:
        with self._lock:
            self._sqlite.close()

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except (sqlite3.Error, OSError, ValueError) as error:
            raise FeatoptError(
                f"{self._subject} cannot be used: {error}. {self._remedy}"
            ) from error


class Cache(Database):
    """With `on_disk` false it lasts as long as the object: for a model with no stable identity."""

    def __init__(self, on_disk: bool = True) -> None:
        folder = cache_folder() if on_disk else None
        remedy = f"Delete it if it is damaged, or name another folder in {FOLDER_VARIABLE}."
        super().__init__(folder / FILE_NAME if folder else None, "The cache", remedy)
