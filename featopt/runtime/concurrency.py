"""Many model requests in flight at once, which all stop when their caller does."""

import math
import queue
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import closing, contextmanager
from contextvars import copy_context
from itertools import islice
from typing import NamedTuple, TypeVar

from featopt.runtime import context

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_WIND_DOWN_SECONDS = 3
_QUEUE_SECONDS = 1.0  # of a server's work: enough that it never waits, and all that a kill loses
_SAFE_SHARE_OF_TIMEOUT = 0.1
_REPLIES_TO_REGAIN_ONE = 50  # since each new try of too high a limit fails all that is running


class Admission(NamedTuple):
    """A limit's state when it let a request through."""

    size: int
    replies: int


class ConcurrencyLimit:
    """How much work to keep in flight at one model.

    It grows to `usual` unless replies come near their time-out, and on to `most` while they do
    not queue. Either way it changes by at most a factor of two for each round trip.
    """

    def __init__(self, size: int, usual: int | None = None, most: int | None = None) -> None:
        self.size: float = size
        self.replies = self._load = 0
        self._usual, self._most = usual or size, most or size
        self._ceiling: float = self._most
        self._quickest: dict[float, float] = {}  # by time-out, which follows a reply's cap
        self._changed = threading.Condition()

    @contextmanager
    def admit(self, weight: int, timeout: float) -> Iterator[Admission]:
        """Wait for room, and then learn from how long the block takes, unless it fails."""
        with self._changed:
            while not self._changed.wait_for(lambda: self._load < int(self.size), 0.25):
                stop_if_abandoned()
            self._load += weight
            load, admission = self._load, Admission(int(self.size), self.replies)
        started = time.monotonic()
        try:
            yield admission
            with self._changed:
                was_full = 2 * max(load, self._load) > self.size
                self.adapt(weight, time.monotonic() - started, was_full, timeout)
        finally:
            with self._changed:
                self._load -= weight
                self._changed.notify_all()

    def adapt(self, weight: int, seconds: float, was_full: bool, timeout: float = math.inf) -> None:
        def resized(wanted: float) -> float:
            return self.size + weight * max(-0.5, min(wanted / max(seconds, 1e-6) - 1, was_full))

        self.replies += 1
        quickest = self._quickest[timeout] = min(self._quickest.get(timeout, math.inf), seconds)
        self._ceiling = min(self._ceiling + weight / _REPLIES_TO_REGAIN_ONE, self._most)
        # A distant server is slow even with no queue, and so is a long reply.
        brisk = min(max(_QUEUE_SECONDS, 2 * quickest), timeout / 2)
        safe = min(resized(timeout * _SAFE_SHARE_OF_TIMEOUT), self._usual)
        self.size = max(1, min(max(resized(brisk), safe), self._ceiling))

    def back_off(self, admission: Admission) -> None:
        """After a failure that too many requests cause. Those that fail together halve it once."""
        with self._changed:
            self.size = self._ceiling = max(1, min(self.size, admission.size // 2))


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
    finished: queue.SimpleQueue[Future[Outcome]] = queue.SimpleQueue()
    running: dict[Future[Outcome], tuple[threading.Thread, int]] = {}

    def run(item: Item, outcome: Future[Outcome]) -> None:
        try:
            with context.using(abandoned=abandoned):
                outcome.set_result(work(item))
        except BaseException as error:
            outcome.set_exception(error)
        finished.put(outcome)

    try:
        while True:
            load = sum(own for _, own in running.values())
            while load < int(limit.size) and (upcoming := list(islice(waiting, 1))):
                outcome: Future[Outcome] = Future()
                thread = threading.Thread(
                    target=copy_context().run, args=(run, *upcoming, outcome), daemon=True
                )
                thread.start()
                running[outcome] = thread, weight(*upcoming)
                load += running[outcome][1]
            if not running:
                return
            wave = [finished.get()]
            wave += [finished.get() for _ in range(finished.qsize())]
            for outcome in wave:
                del running[outcome]
            yield [outcome.result() for outcome in wave if not outcome.exception()]
            for outcome in wave:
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
