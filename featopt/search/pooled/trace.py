"""What the proposer was shown and what it said, for the benchmark. It changes nothing."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from featopt.features.feature import Feature


@dataclass(frozen=True)
class ExampleSet:
    texts: tuple[str, ...]  # whole, though the proposer may have seen only excerpts
    proposed: list[Feature] = field(default_factory=list)


_recorded: ContextVar[list[ExampleSet] | None] = ContextVar("example sets", default=None)
_shown: ContextVar[tuple[str, ...]] = ContextVar("shown texts", default=())
shown_texts = _shown.get


@contextmanager
def recording() -> Iterator[list[ExampleSet]]:
    token = _recorded.set(example_sets := list[ExampleSet]())
    try:
        yield example_sets
    finally:
        _recorded.reset(token)


@contextmanager
def showing(texts: Sequence[str]) -> Iterator[list[Feature]]:
    """Goes around one request to the proposer. Add what it proposes to the list."""
    example_set = ExampleSet(tuple(texts))
    if (recorded := _recorded.get()) is not None:
        recorded.append(example_set)
    token = _shown.set(example_set.texts)
    try:
        yield example_set.proposed
    finally:
        _shown.reset(token)
