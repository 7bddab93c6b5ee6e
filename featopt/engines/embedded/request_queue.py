"""Gathers calls from many threads into batches, as a server would."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Generic, TypeVar

Item = TypeVar("Item")

_GATHER_SECONDS = 0.03


class RequestQueue(Generic[Item]):
    """One of the callers runs each batch, so there is no thread to start or stop."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._lock = threading.Lock()
        # Two, so that an arrival wakes the one who gathers, and not all who wait for a turn.
        self._arrived, self._finished = (threading.Condition(self._lock) for _ in range(2))
        self._waiting: list[tuple[Item, Future[None]]] = []
        self._busy = False

    def submit(self, item: Item, run: Callable[[list[Item]], None]) -> None:
        """Return once `run` has been called on a batch that holds `item`."""
        done: Future[None] = Future()
        with self._lock:
            self._waiting.append((item, done))
            self._arrived.notify()
        while self._take_turn(done):
            try:
                self._run_batch(run)
            finally:
                with self._lock:
                    self._busy = False
                    self._finished.notify_all()
        done.result()

    def _take_turn(self, done: Future[None]) -> bool:
        with self._lock:
            self._finished.wait_for(lambda: done.done() or not self._busy)
            if done.done():
                return False
            self._busy = True
            return True

    def _run_batch(self, run: Callable[[list[Item]], None]) -> None:
        with self._lock:
            while len(self._waiting) < self._size and self._arrived.wait(_GATHER_SECONDS):
                pass
            batch, self._waiting = self._waiting[: self._size], self._waiting[self._size :]
        try:
            run([item for item, _ in batch])
        except BaseException as error:
            for _, done in batch:
                done.set_exception(error)
            raise
        for _, done in batch:
            done.set_result(None)
