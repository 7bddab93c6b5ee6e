"""Many model requests in flight at once, which all stop when their caller does."""

import math
import queue
import threading
import time
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import CancelledError, Future
from contextlib import closing
from contextvars import copy_context
from itertools import islice
from typing import TypeVar

from featopt.runtime import context

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_WIND_DOWN_SECONDS = 3
_QUEUE_SECONDS = 1.0  # of a server's work: enough that it never waits, and all that a kill loses


class ConcurrencyLimit:
    """How much work to keep in flight. Within its bounds, it grows while replies come quickly, and
    shrinks once they queue, by at most a factor of two for each round trip."""

    def __init__(self, size: int, least: int | None = None, most: int | None = None) -> None:
        self.size: float = size
        self._least, self._most = least or size, most or size
        self._quickest = math.inf

    def adapt(self, weight: int, seconds: float, was_full: bool) -> None:
        self._quickest = min(self._quickest, seconds)
        # A distant server, or a long reply, is slow even with no queue.
        wanted = max(_QUEUE_SECONDS, 2 * self._quickest)
        change = max(-0.5, min(wanted / max(seconds, 1e-6) - 1, was_full))
        self.size = max(self._least, min(self.size + weight * change, self._most))


def concurrently(
    work: Callable[[Item], Outcome], items: Iterable[Item], workers: int
) -> Generator[Outcome]:
    """Yield outcomes as they finish."""
    with closing(in_waves(work, items, ConcurrencyLimit(workers))) as waves:
        for wave in waves:
            yield from wave


def in_waves(
    work: Callable[[Item], Outcome],
    items: Iterable[Item],
    limit: ConcurrencyLimit,
    weight: Callable[[Item], int] = lambda _: 1,
) -> Generator[list[Outcome]]:
    """Each list holds all that has finished since the last, so a slow caller gets longer ones.

    Workers see the caller's `dspy.context`. They are daemons, since Python would wait at exit for
    a thread pool's slowest request.
    """
    waiting, abandoned = iter(items), threading.Event()
    finished: queue.SimpleQueue[tuple[Future[Outcome], float]] = queue.SimpleQueue()
    running: dict[Future[Outcome], tuple[threading.Thread, int]] = {}

    def run(item: Item, outcome: Future[Outcome]) -> None:
        started = time.monotonic()
        try:
            with context.using(abandoned=abandoned):
                outcome.set_result(work(item))
        except BaseException as error:
            outcome.set_exception(error)
        finished.put((outcome, time.monotonic() - started))

    try:
        while True:
            load = sum(own for _, own in running.values())
            while load < limit.size and (upcoming := list(islice(waiting, 1))):
                outcome: Future[Outcome] = Future()
                thread = threading.Thread(
                    target=copy_context().run, args=(run, *upcoming, outcome), daemon=True
                )
                thread.start()
                running[outcome] = thread, weight(*upcoming)
                load += running[outcome][1]
            if not running:
                return
            wave, was_full = [finished.get()], load >= limit.size
            wave += [finished.get() for _ in range(finished.qsize())]
            for outcome, seconds in wave:
                limit.adapt(running.pop(outcome)[1], seconds, was_full)
            yield [outcome.result() for outcome, _ in wave if not outcome.exception()]
            for outcome, _ in wave:
                outcome.result()  # raises, now that the others' work is kept
    finally:
        abandoned.set()
        deadline = time.monotonic() + _WIND_DOWN_SECONDS
        for thread, _ in running.values():
            thread.join(max(0, deadline - time.monotonic()))


def stop_if_abandoned() -> None:
    """Call before slow work, so that no retry or restart outlives an error or Ctrl-C."""
    if (abandoned := context.current().abandoned) is not None and abandoned.is_set():
        raise CancelledError
