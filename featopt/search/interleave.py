"""Drawing evenly from several sources."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")


def interleave(*sources: Iterable[Item]) -> Iterator[Item]:
    """One item of each source, round after round. None is drawn before it is needed."""
    waiting = list(map(iter, sources))
    while waiting:
        source, *waiting = waiting
        if (item := next(source, None)) is not None:
            waiting.append(source)
            yield item
