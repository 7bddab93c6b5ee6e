"""What every reader offers."""

from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextvars import copy_context
from dataclasses import dataclass
from itertools import islice
from typing import Any, Protocol, TypeVar

import pydantic

from featopt.features.feature import Feature

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


class ReaderRecord(pydantic.BaseModel, frozen=True):
    """Which reader gave a result's values."""

    kind: str
    model: str
    source: str | None  # opens the model again; None for a user's own dspy.LM
    identity: dict[str, Any] | None


@dataclass(frozen=True)
class Reading:
    """Values of one text. A feature's columns are None if it could not be read."""

    text: str
    values: dict[str, list[float] | None]
    was_cut: bool = False
    tokens: int = 0


class Reader(Protocol):
    record: ReaderRecord
    joint: bool  # whether a value depends on which other features are read with it

    def fingerprint(self, features: Sequence[Feature]) -> Any:
        """All that can change these features' values besides the text and the model, as JSON."""

    def read(self, texts: Sequence[str], features: Sequence[Feature]) -> Generator[Reading]:
        """Yield one reading for each text, in any order, as they are ready."""

    def close(self) -> None: ...


def concurrently(
    work: Callable[[Item], Outcome], items: Iterable[Item], workers: int
) -> Generator[Outcome]:
    """Yield outcomes as they finish. Workers see the caller's `dspy.context`."""
    waiting = iter(items)
    running: set[Future[Outcome]] = set()
    pool = ThreadPoolExecutor(workers)
    try:
        while True:
            for item in islice(waiting, workers - len(running)):
                running.add(pool.submit(copy_context().run, work, item))
            if not running:
                return
            finished, running = wait(running, return_when=FIRST_COMPLETED)
            # Successes first, so that they reach the cache before a failure ends the run.
            for future in sorted(finished, key=lambda future: future.exception() is not None):
                yield future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
