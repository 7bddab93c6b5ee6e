"""Tells a prompt that is too long from a server that is too full. Servers have no error code for
either, only their own wording, and only the first calls for a shorter text."""

import re

from dspy.lm15 import Request, Response

from featopt.engines.base import is_padded

_TOO_LONG = re.compile(
    r"maximum (context|model|prompt) length|context_length_exceeded|exceed_context_size"
    r"|(exceeds?|(greater|larger|longer) than) .{0,24}context (length|size|window)"
    r"|prompt is too long|configured context size"
    r"|context length of only"  # LM Studio 0.3
    r"|input length .{0,24}exceeds the maximum"  # SGLang
    r"|max_tokens must be at least 1, got [-0]",  # vLLM, where the prompt fills the window
    re.IGNORECASE,
)
_POOL_FULL = re.compile(
    "context size has been exceeded|free space in the KV cache|too big compared to KV size",
    re.IGNORECASE,
)
_SMALLEST_WINDOW = 256


def is_overflow(message: str) -> bool:
    return bool(_TOO_LONG.search(message)) and not is_pool_full(message)


def is_pool_full(message: str) -> bool:
    """In llama.cpp and LM Studio, the running requests share one context, and all fail with it."""
    return bool(_POOL_FULL.search(message))


def ran_out_of_window(request: Request, response: Response, window: int | None) -> bool:
    """vLLM and llama.cpp take a prompt that only just fits, and end its reply at the window."""
    prompt, reply = response.usage.input_tokens or 0, response.usage.output_tokens or 0
    if response.finish_reason != "length" or is_padded(response) or reply >= prompt:
        return False
    if window:
        return prompt + reply >= window - 1
    return prompt + reply >= _SMALLEST_WINDOW and reply < (request.config.max_tokens or 0) - 1
