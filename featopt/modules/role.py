"""A model in one of its jobs during a run."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

import dspy

from featopt.engines.connect import concurrency_of, identity_of, is_dated
from featopt.errors import BadReplyError
from featopt.modules.adapter import SchemaAdapter
from featopt.runtime.concurrency import Item, Outcome, concurrently
from featopt.store.answers import Answers


class Role:
    """Modules called inside `with role.active():` use this model, cache and thinking switch."""

    def __init__(self, lm: dspy.BaseLM, thinking: bool = False) -> None:
        self.lm = lm
        replies = Answers(identity_of(lm), lambda: is_dated(lm))
        self._adapter = SchemaAdapter(thinking=thinking, replies=replies)

    def active(self) -> AbstractContextManager[None]:
        return dspy.context(lm=self.lm, adapter=self._adapter)

    def ask_each(
        self, ask: Callable[[Item], Outcome], items: Sequence[Item]
    ) -> list[Outcome | None]:
        """Ask about all the items at once. In their order, with None for a bad reply."""

        def attempt(place: int) -> tuple[int, Outcome | None]:
            try:
                return place, ask(items[place])
            except BadReplyError:
                return place, None

        with self.active():
            replies = dict(concurrently(attempt, range(len(items)), concurrency_of(self.lm)))
        return [replies[place] for place in range(len(items))]
