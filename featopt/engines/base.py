"""What every engine offers, to DSPy and to featopt."""

import importlib.util
import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from dspy.lm15 import Request, Response

EMBEDDED_TOKENS = 256  # of a text's start


class FirstToken(NamedTuple):
    """All that a read needs of a reply."""

    alternatives: list[tuple[str, float]]  # the likeliest tokens, and their log-probabilities
    cost: int  # the tokens of the prompt and the reply


class Engine(ABC):
    """One chat model that `dspy.LM(name, engine=...)` can drive.

    `complete` obeys the request's JSON schema, may be called from many threads, and raises
    `dspy.lm15` errors, whose kind decides what is retried.
    """

    supports_response_schema = True
    supported_params = frozenset(
        {"max_tokens", "reasoning_effort", "response_format", "seed", "temperature", "top_p"}
        | {"logprobs", "top_logprobs"}
    )

    name: str
    source: str  # what `connect` needs to open this model again; never holds a key
    identity: dict[str, Any]  # all that is known of the model that can change its replies
    concurrency: int  # how many requests in flight keep it busy, as a rule
    context_window: int | None = None  # in tokens, if a running server has told it
    takes_batches: bool = False  # whether `complete_batch` is worth a try
    is_llama_cpp: bool = False
    is_in_process: bool = False
    on_cpu: bool = False  # true only for a model in this process

    @abstractmethod
    def complete(self, request: Request) -> Response: ...

    def complete_batch(self, requests: Sequence[Request], texts: Sequence[str]) -> list[FirstToken]:
        """For one-token requests that differ only in their messages, each about one text."""
        raise NotImplementedError

    def is_dated(self) -> bool:
        """Whether today's date is written into every prompt."""
        return False

    def gpu_bytes_to_load(self) -> int:
        """Of weights that this process has yet to put on the GPU."""
        return 0

    @abstractmethod
    def close(self) -> None:
        """Free weights, connections or processes. A later request takes them up again."""

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        # DSPy copies programs together with their LMs, and a copy must not load a second model.
        return self


def has_local_extra() -> bool:
    return all(map(importlib.util.find_spec, ("torch", "transformers", "llguidance")))


def chat_messages(request: Request) -> list[dict[str, str]]:
    turns = [{"role": "system", "content": request.system}] if request.system else []
    return turns + [{"role": turn.role, "content": turn.text or ""} for turn in request.messages]


def wants_thinking(request: Request) -> bool | None:
    """Whether the model should think before it replies; None leaves that to the model."""
    reasoning = request.config.reasoning
    return None if reasoning is None else not reasoning.is_off


def reply_room(request: Request, context_window: int) -> int:
    """The cap on reply tokens, lowered so that a small window leaves half to the prompt."""
    return min(request.config.max_tokens or context_window, context_window // 2)


def is_padded(response: Response) -> bool:
    """A model that the schema will not let close an object may write whitespace until its cap."""
    return response.finish_reason == "length" and (response.text or "")[-32:].isspace()


class Entailment(Protocol):
    """What the layers above know of an entailment model, so that they import no torch."""

    name: str
    identity: dict[str, Any]
    on_cpu: bool
    in_use: threading.Lock

    def windows(self, text: str, most: int) -> tuple[list[str], bool]: ...
    def entails(self, texts: list[str], statements: list[str]) -> np.ndarray: ...
    def judge(self, texts: list[str], statements: list[str]) -> tuple[np.ndarray, np.ndarray]: ...
    def count_tokens(self, texts: list[str], statements: list[str]) -> int: ...
