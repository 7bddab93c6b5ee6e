"""What an OpenAI-compatible server's reply means."""

import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

import pydantic
from dspy import lm15
from typing_extensions import TypedDict  # the one that pydantic needs before Python 3.12

from featopt.engines.base import FirstToken
from featopt.engines.connections import API_KEY_VARIABLE, Reply
from featopt.engines.overflow import is_overflow, is_pool_full

TAG = "structural_tag"

_THINKING_FIELDS = ("chat_template_kwargs", "reasoning_effort")
_SAMPLING_FIELDS = ("max_tokens", "temperature", "top_p", "seed")


class _Alternative(TypedDict):
    token: str
    logprob: float


class _Token(TypedDict):
    top_logprobs: list[_Alternative]


class _Logprobs(TypedDict):
    content: list[_Token]


class _Choice(TypedDict):
    index: int
    logprobs: _Logprobs


class _Usage(TypedDict):
    prompt_tokens: int


class _Batch(pydantic.BaseModel):
    """Only what is used, since building all the rest would be most of a read's cost."""

    choices: list[_Choice]
    usage: _Usage


def first_tokens(content: bytes, count: int) -> list[FirstToken]:
    """vLLM's reply to a batch of one-token requests. It counts tokens only for the whole."""
    batch = _Batch.model_validate_json(content)
    each, spare = divmod(batch.usage["prompt_tokens"] + count, count)
    listed = {x["index"]: x["logprobs"]["content"][0]["top_logprobs"] for x in batch.choices}
    return [
        FirstToken([(x["token"], x["logprob"]) for x in listed[at]], each + (at < spare))
        for at in range(count)
    ]


def refused_fields(body: dict[str, Any], reply: Reply) -> set[str]:
    """Servers disagree on the switch for thinking, and OpenAI's reasoning models fix sampling."""
    is_tagged = body.get("response_format", {}).get("type") == TAG
    if is_tagged and reply.status in (400, 422, 500) and not is_overflow(reply.text):
        return {TAG}
    if reply.status not in (400, 422):
        return set()
    quoted = {name: name for name in _THINKING_FIELDS}
    if "Mistral tokenizers" in reply.text:  # which have no template to take arguments
        quoted["chat_template_kwargs"] = "chat_template"
    if "unsupported" in reply.text.lower():
        quoted |= {name: f"'{name}'" for name in _SAMPLING_FIELDS}
    return {name for name, mention in quoted.items() if name in body and mention in reply.text}


def is_passing(reply: Reply) -> bool:
    """A spent quota comes with the status of a rate limit, and does not pass."""
    is_busy = reply.status in (408, 429) and "insufficient_quota" not in reply.text
    is_down = reply.status >= 500 and reply.status != 501
    return is_busy or is_down or is_pool_full(reply.text)


def error_for(reply: Reply) -> Exception:
    status, message = reply.status, reply.text
    if status == 403 and "logprobs" in message:
        return lm15.InvalidRequestError("The server allows no logprobs here.", status=status)
    if status in (401, 403):
        # The body is left out: some servers quote the key that they refused.
        return lm15.AuthError(f"The server refused the key in {API_KEY_VARIABLE}.", status=status)
    if is_overflow(message) and status != 429:
        return lm15.ContextLengthError(message, status=status)
    if not is_passing(reply):
        return lm15.InvalidRequestError(message, status=status)
    kind = lm15.RateLimitError if status == 429 else lm15.ServerError
    return kind(f"HTTP {status}: {message}", status=status, retry_after=_retry_after(reply))


def _retry_after(reply: Reply) -> float | None:
    """The header holds seconds or a date."""
    written = reply.headers.get("Retry-After", "")
    with suppress(ValueError):
        return max(float(written), 0)
    with suppress(ValueError):
        return max(parsedate_to_datetime(written).timestamp() - time.time(), 0)
    return None
