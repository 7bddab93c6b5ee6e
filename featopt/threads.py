"""Many model requests in flight at once, which all stop when their caller does."""

import queue
import threading
import time
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import CancelledError, Future
from contextvars import ContextVar, copy_context
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_WIND_DOWN_SECONDS = 3
_abandoned: ContextVar[threading.Event | None] = ContextVar("featopt_abandoned", default=None)


def concurrently(
    work: Callable[[Item], Outcome], items: Iterable[Item], workers: int
) -> Generator[Outcome]:
    """Yield outcomes as they finish. Workers see the caller's `dspy.context`.

    They are daemons, since Python would wait at exit for a thread pool's slowest request.
    """
    waiting, abandoned = iter(items), threading.Event()
    finished: queue.SimpleQueue[Future[Outcome]] = queue.SimpleQueue()
    running: dict[Future[Outcome], threading.Thread] = {}

    def run(item: Item, outcome: Future[Outcome]) -> None:
        _abandoned.set(abandoned)
        try:
            outcome.set_result(work(item))
        except BaseException as error:
            outcome.set_exception(error)
        finished.put(outcome)

    try:
        while True:
            for item in islice(waiting, workers - len(running)):
                outcome: Future[Outcome] = Future()
                thread = threading.Thread(
                    target=copy_context().run, args=(run, item, outcome), daemon=True
                )
                thread.start()
                running[outcome] = thread
            if not running:
                return
            del running[outcome := finished.get()]
            yield outcome.result()
    finally:
        abandoned.set()
        deadline = time.monotonic() + _WIND_DOWN_SECONDS
        for thread in running.values():
            thread.join(max(0, deadline - time.monotonic()))


def stop_if_abandoned() -> None:
    """Call before slow work, so that no retry or restart outlives an error or Ctrl-C."""
    if (abandoned := _abandoned.get()) is not None and abandoned.is_set():
        raise CancelledError
