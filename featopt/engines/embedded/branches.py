"""Runs many continuations of one prefix through a model."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from transformers.cache_utils import Cache, DynamicCache, DynamicLayer

_TOKENS_PER_PASS = 512


class Branches(Protocol):
    def restart(self, prefix: list[int]) -> None:
        """Forget all branches. New ones continue `prefix`."""

    def extend(self, additions: dict[int, list[int]]) -> torch.Tensor:
        """Append tokens to the numbered branches; return each one's logits for its next token."""


def can_pack(config: Any) -> bool:
    """Sliding windows, recurrent layers and ALiBi go by a token's place in the cache."""
    layers = DynamicCache(config=config).layers
    rotary = getattr(config.get_text_config(decoder=True), "rope_parameters", None)
    return bool(rotary) and all(type(layer) is DynamicLayer for layer in layers)


@dataclass
class _Token:
    id: int
    position: int
    first: int  # it is part of the branches from this number
    last: int  # to this one


class PackedBranches:
    """All branches in one sequence, kept apart by the attention mask.

    The prefix is computed and stored once, also across restarts, and no padding is computed. A new
    branch also shares its start with the one numbered before it, as one text's questions do.
    """

    def __init__(self, model: Any) -> None:
        self._model = model
        self._cache = Cache(layer_class_to_replicate=_GrowingLayer)
        self._prefix: list[int] = []
        self._cached: list[_Token] = []
        self._lengths: dict[int, int] = {}

    def restart(self, prefix: list[int]) -> None:
        kept = shared_length([self._prefix, prefix])
        # Set first, so that an interrupted pass leaves a prefix that is true.
        self._prefix, self._cached, self._lengths = prefix[:kept], self._cached[:kept], {}
        for layer in self._cache.layers:
            layer.keep_first(kept)
        self._compute([_Token(prefix[at], at, 0, sys.maxsize) for at in range(kept, len(prefix))])
        self._prefix = prefix

    def extend(self, additions: dict[int, list[int]]) -> torch.Tensor:
        tokens: list[_Token] = []
        path: list[_Token] = []  # of the branch before, if that is new as well
        ends = []
        for branch, added in additions.items():
            is_new = branch not in self._lengths
            start = self._lengths.get(branch, len(self._prefix))
            self._lengths[branch] = start + len(added)
            follows = is_new and path and path[0].last == branch - 1
            # Each branch needs a token of its own, to get logits from.
            shared = shared_length([[x.id for x in path], added[:-1]]) if follows else 0
            for token in path[:shared]:
                token.last = branch
            own = [
                _Token(added[at], start + at, branch, branch) for at in range(shared, len(added))
            ]
            path = path[:shared] + own if is_new else []
            tokens += own
            ends.append(len(tokens) - 1)
        return torch.cat(self._compute(tokens, ends))

    def _compute(self, tokens: list[_Token], ends: Sequence[int] = ()) -> list[torch.Tensor]:
        logits = []
        for start in range(0, len(tokens), _TOKENS_PER_PASS):
            part = slice(start, start + _TOKENS_PER_PASS)
            wanted = [end - start for end in ends if part.start <= end < part.stop]
            logits.append(self._forward(tokens[part], wanted))
        return logits

    def _forward(self, tokens: list[_Token], wanted: list[int]) -> torch.Tensor:
        device, dtype = self._model.device, self._model.dtype
        self._cached += tokens
        first, last = torch.tensor([(x.first, x.last) for x in self._cached], device=device).T
        places = torch.arange(len(first), device=device)
        own = first[-len(tokens) :, None]
        visible = (first <= own) & (own <= last) & (places <= places[-len(tokens) :, None])
        mask = torch.zeros(visible.shape, dtype=dtype, device=device)
        output = self._model(
            input_ids=torch.tensor([[x.id for x in tokens]], device=device),
            position_ids=torch.tensor([[x.position for x in tokens]], device=device),
            attention_mask=mask.masked_fill_(~visible, torch.finfo(dtype).min)[None, None],
            cache=self._cache,
            use_cache=True,
            logits_to_keep=torch.tensor(wanted or [0], device=device),
        )
        return output.logits[0, : len(wanted)].float()


class SingleBranch:
    """One branch at a time, in the model's own cache, for architectures that cannot be packed."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._cache: Cache | None = None
        self._unread: list[int] = []

    def restart(self, prefix: list[int]) -> None:
        self._cache, self._unread = None, prefix

    def extend(self, additions: dict[int, list[int]]) -> torch.Tensor:
        (added,) = additions.values()
        tokens = torch.tensor([self._unread + added], device=self._model.device)
        output = self._model(input_ids=tokens, cache=self._cache, use_cache=True, logits_to_keep=1)
        self._cache, self._unread = output.cache, []
        return output.logits[:, -1].float()


def shared_length(sequences: list[list[int]]) -> int:
    # Whatever the first and last in sorted order share, all share.
    first, last = min(sequences), max(sequences)
    return next((at for at, token in enumerate(first) if token != last[at]), len(first))


class _GrowingLayer(DynamicLayer):
    """Writes into spare room. The stock layer copies all it holds at every step, which on a CPU
    costs as much as the model."""

    _length = 0

    def update(
        self, keys: torch.Tensor, values: torch.Tensor, *args: Any, **kwargs: Any
    ) -> tuple[torch.Tensor, torch.Tensor]:
        start, end = self._length, self._length + keys.shape[-2]
        if not self.is_initialized:
            self.lazy_initialization(keys, values)
            self._stores = [new[..., :0, :] for new in (keys, values)]
        for index, new in enumerate((keys, values)):
            store = self._stores[index]
            if store.shape[-2] < end:
                larger = new.new_empty(*new.shape[:-2], end + _TOKENS_PER_PASS, new.shape[-1])
                larger[..., :start, :] = store[..., :start, :]
                store = self._stores[index] = larger
            store[..., start:end, :] = new
        self.keep_first(end)
        return self.keys, self.values

    def keep_first(self, length: int) -> None:
        self._length = length
        self.keys, self.values = (store[..., :length, :] for store in self._stores)
