"""A model in one of its jobs during a run."""

from contextlib import AbstractContextManager

import dspy

from featopt.cost import Cost
from featopt.engines.connect import identity_of
from featopt.modules.adapter import SchemaAdapter
from featopt.store.cache import Cache


class Role:
    """Modules called inside `with role.active():` use this model, cache and thinking switch."""

    def __init__(self, lm: dspy.BaseLM, cost: Cost, thinking: bool = False) -> None:
        self.lm = lm
        replies = Cache(on_disk=identity_of(lm) is not None)
        self._adapter = SchemaAdapter(thinking=thinking, replies=replies, cost=cost)

    def active(self) -> AbstractContextManager[None]:
        return dspy.context(lm=self.lm, adapter=self._adapter)
