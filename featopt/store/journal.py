"""What the models have told one run. A resumed run replays it, and so takes the same path."""

import json
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from featopt.errors import FeatoptError, ModelError
from featopt.runtime import context
from featopt.store.cache import Database

FILE_NAME = "journal-v1.sqlite"
CALL = "call"
_FAILED, _SECONDS = "failed:", "seconds"


class Journal:
    """Unlike the cache, it serves any model, holds failures, and outlasts a change of address.

    With no folder it keeps nothing.
    """

    def __init__(self, folder: Path | None = None) -> None:
        remedy = "If the disk is full, make room. If it is damaged, delete it: the cache remains."
        self._database = Database(folder / FILE_NAME, "The journal", remedy) if folder else None
        self.earlier_seconds: float = self.get(_SECONDS) or 0  # until its last entry
        self._opened = time.monotonic()
        self.charged: set[str] = set()  # the keys whose tokens this call has counted

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Failures are forgotten once the user has been told of them, so that a next run tries
        again. After a kill or Ctrl-C they stay, as part of the path."""
        try:
            with context.using(journal=self):
                yield
            self._forget_failures()
        except ModelError:
            self._forget_failures()
            raise
        finally:
            self.close()

    def close(self) -> None:
        if self._database:
            self._database.close()

    def get(self, key: str) -> Any | None:
        return self.find([key]).get(key)

    def find(self, keys: list[str]) -> dict[str, Any]:
        if self._database is None:
            return {}
        failures = self._database.find([_FAILED + key for key in keys])
        return {x.removeprefix(_FAILED): y for x, y in failures.items()} | self._database.find(keys)

    def put(self, entries: dict[str, Any], failures: dict[str, Any] | None = None) -> None:
        entries = entries | {_FAILED + key: entry for key, entry in (failures or {}).items()}
        if self._database and entries:
            seconds = self.earlier_seconds + time.monotonic() - self._opened
            self._database.put(entries | {_SECONDS: seconds})

    def _forget_failures(self) -> None:
        if self._database:
            self._database.delete(_FAILED)


def recorded_call(folder: Path) -> dict[str, Any] | None:
    if not (folder / FILE_NAME).is_file():
        return None
    with closing(Journal(folder)) as journal:
        return journal.get(CALL)


def keep_only_for(call: dict[str, Any], folder: Path) -> None:
    """Another call's journal would let that call go on over this one's result."""
    with suppress(FeatoptError):  # a damaged one serves no call
        if recorded_call(folder) in (None, json.loads(json.dumps(call))):
            return
    (folder / FILE_NAME).unlink()


def current_journal() -> Journal:
    return context.current().journal or Journal()
