"""Many model requests in flight at once, which all stop when their caller does."""

import math
import queue
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, Future, wait
from contextlib import closing, contextmanager
from contextvars import copy_context
from functools import partial
from itertools import islice
from typing import NamedTuple, TypeVar

from featopt.runtime import context

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_WIND_DOWN_SECONDS, _IDLE_SECONDS = 3, 0.2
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
        self.holds_back_work = False  # whether a caller has more to start than the size allows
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
            admission = Admission(int(self.size), self.replies)
            was_full = self.holds_back_work or self._load >= admission.size
        started = time.monotonic()
        try:
            yield admission
            with self._changed:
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

    Workers see the caller's `dspy.context`.
    """
    waiting, abandoned, workers = iter(items), threading.Event(), _Workers()
    finished: queue.SimpleQueue[Future[Outcome]] = queue.SimpleQueue()
    running: dict[Future[Outcome], int] = {}

    def run(item: Item, outcome: Future[Outcome]) -> None:
        try:
            with context.using(abandoned=abandoned):
                outcome.set_result(work(item))
        except BaseException as error:
            outcome.set_exception(error)
        finished.put(outcome)

    try:
        while True:
            load = sum(running.values())
            while load < int(limit.size) and (upcoming := list(islice(waiting, 1))):
                outcome: Future[Outcome] = Future()
                workers.submit(partial(copy_context().run, run, upcoming[0], outcome))
                running[outcome] = weight(*upcoming)
                load += running[outcome]
            limit.holds_back_work = load >= int(limit.size)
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
        limit.holds_back_work = False
        wait(running, _WIND_DOWN_SECONDS)


class _Workers:
    """Daemon threads that end when idle. At exit, Python would wait for the slowest request of a
    ThreadPoolExecutor."""

    def __init__(self) -> None:
        self._tasks: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._idle = threading.Semaphore(0)

    def submit(self, task: Callable[[], None]) -> None:
        self._tasks.put(task)
        if not self._idle.acquire(blocking=False):
            threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self) -> None:
        while True:
            try:
                task = self._tasks.get(timeout=_IDLE_SECONDS)
            except queue.Empty:
                if self._idle.acquire(blocking=False):  # or else a task is on its way
                    return
            else:
                task()
                del task  # which may hold a model
                self._idle.release()


def stop_if_abandoned() -> None:
    """Call before slow work, so that no retry or restart outlives an error or Ctrl-C."""
    if (abandoned := context.current().abandoned) is not None and abandoned.is_set():
        raise CancelledError
