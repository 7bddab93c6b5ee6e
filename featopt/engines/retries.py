"""Sends one request: within the budget, and again for as long as that can help."""

import copy
import logging
import math
import os
import random
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TypeVar

import dspy
from dspy import lm15
from dspy.clients.errors import error_boundary
from dspy.lm15 import Request, Response, Usage
from dspy.utils.exceptions import is_retryable_lm_error

from featopt.engines.base import FirstToken, chat_messages, is_padded
from featopt.engines.connect import concurrency_limit_for, engine_of, is_served, name_of
from featopt.engines.dialects import as_accepted, learn_from_refusal
from featopt.engines.overflow import is_overflow, is_pool_full, ran_out_of_window
from featopt.engines.server import seconds_from, timeout_for
from featopt.engines.vllm import LOG_FOLLOWS
from featopt.errors import (
    BadReplyError,
    ContextFullError,
    ModelError,
    PromptTooLongError,
    RequestFailedError,
)
from featopt.runtime import context, progress
from featopt.runtime.budget import Stop, current_meter
from featopt.runtime.concurrency import Admission, stop_if_abandoned

Parsed = TypeVar("Parsed")

PATIENCE_VARIABLE = "FEATOPT_PATIENCE"

_PATIENCE_SECONDS = 600  # a large model takes minutes to load again
_FIRST_WAIT, _LONGEST_WAIT = 0.1, 5.0
_MAX_SERVER_ERRORS = 10  # of status 500, which one prompt can cause every time
_MAX_BAD_REPLIES = 8
_COSTLY_REPLY_TOKENS = 256
_TEMPLATE_TOKENS, _TOKENS_PER_TURN = 128, 8
_LONGEST_MESSAGE = 500
_NEVER_SENT = re.compile("Connect(Error|Timeout)|NewConnection|NameResolution|refused")
_TIMED_OUT = re.compile("ReadTimeout|read timed out")
_FILTERED = re.compile("content_(filter|policy)")

# DSPy warns of every reply that reaches its cap, which a one-token answer always does. Our own
# requests handle that themselves; the user's keep the warning.
logging.getLogger("dspy.clients.lm").addFilter(
    lambda record: not (context.current().is_own_request and "truncated" in record.getMessage())
)


def ask(lm: dspy.BaseLM, request: Request, parse: Callable[[Response], Parsed]) -> Parsed:
    """`parse` raises BadReplyError for a reply that will not do. A server may have garbled it."""
    for attempt in range(_MAX_BAD_REPLIES - 1):
        response = send(lm, request)
        try:
            return parse(response)
        except BadReplyError:
            window = engine.context_window if (engine := engine_of(lm)) else None
            if ran_out_of_window(request, response, window):
                raise PromptTooLongError("The prompt leaves no room for its reply.") from None
            # vLLM's engine bounds whitespace from now on.
            is_mended = not attempt and is_served(lm) and is_padded(response)
            if not (is_mended or _may_differ_next_time(lm, request, response)):
                raise
    return parse(send(lm, request))


def send(lm: dspy.BaseLM, request: Request) -> Response:
    """Waits for a server that is busy, restarting or out of reach."""
    failures: list[dspy.LMError] = []
    deadline = math.inf
    while True:
        sent = as_accepted(lm, request)
        try:
            with _admitted(lm, [sent]) as admission:
                return _send_once(lm, sent)
        except dspy.LMError as error:
            if learn_from_refusal(lm, error) and as_accepted(lm, request) != sent:
                continue
            if lm.num_retries and _was_crowded_out(lm, error, admission):
                continue
            failures.append(error)
        if len(failures) == 1:
            deadline = time.monotonic() + seconds_from(PATIENCE_VARIABLE, _PATIENCE_SECONDS)
        _sleep(lm, _wait_after(lm, failures, deadline))


def try_batch(
    lm: dspy.BaseLM, requests: Sequence[Request], texts: Sequence[str]
) -> list[FirstToken] | None:
    """None after any failure. Sent singly, the requests then meet its cause, or wait it out."""
    engine = engine_of(lm)
    assert engine is not None
    with (
        suppress(lm15.LM15Error, Stop),
        _admitted(lm, requests, batched=True),
        current_meter().request(lambda: sum(map(_most_tokens, requests))) as report,
    ):
        try:
            answers = engine.complete_batch(requests, texts)
        except lm15.TransportError as error:
            if not _NEVER_SENT.search(str(error)):
                report(None)
            raise
        report(sum(each.cost for each in answers))
        return answers
    return None


@contextmanager
def _admitted(
    lm: dspy.BaseLM, requests: Sequence[Request], batched: bool = False
) -> Iterator[Admission]:
    """Holds requests back until the server has room, since its own queue counts as time out."""
    limit = concurrency_limit_for(lm, batched)
    with limit.admit(len(requests), timeout_for(requests[0].config.max_tokens)) as admission:
        try:
            yield admission
        except (dspy.LMError, lm15.LM15Error) as error:
            if is_pool_full(error.message) or _timed_out(error):
                limit.back_off(admission)
            raise


def _was_crowded_out(lm: dspy.BaseLM, error: dspy.LMError, admission: Admission) -> bool:
    """Whether our own other requests explain the failure, which then does not count."""
    answers_others = concurrency_limit_for(lm).replies > admission.replies
    is_explained = is_pool_full(error.message) or (_timed_out(error) and answers_others)
    return is_explained and admission.size > 1


def _timed_out(error: "dspy.LMError | lm15.LM15Error") -> bool:
    is_named = isinstance(error, dspy.LMTimeoutError) or _TIMED_OUT.search(error.message)
    return bool(is_named) or getattr(error, "status", None) in (408, 504)


def _send_once(lm: dspy.BaseLM, request: Request) -> Response:
    request_in_budget = current_meter().request(lambda: _most_tokens(request))
    with context.using(is_own_request=True), request_in_budget as report:
        stop_if_abandoned()
        try:
            response = _complete(lm, request)
        except (dspy.LMTransportError, dspy.LMTimeoutError) as error:
            if not _NEVER_SENT.search(error.message):
                report(None)  # the server may have done the work
            raise
        if (charged := report(response.usage.total_tokens)) and not response.usage.total_tokens:
            return replace(response, usage=Usage(input_tokens=charged, output_tokens=0))
        return response


def _complete(lm: dspy.BaseLM, request: Request) -> Response:
    """A served read skips DSPy's history, which copies each alternative of each token."""
    if request.config.logprobs is not None and is_served(lm):
        with error_boundary(lm.model, unexpected=True):
            return lm.engine.complete(request)
    if type(lm) is dspy.LM and lm.num_retries:
        lm = copy.copy(lm)  # DSPy's own retries know no deadline and no Ctrl-C
        lm.num_retries = 0
    return lm(request, cache=False)


def _most_tokens(request: Request) -> int:
    """No tokenizer makes more tokens than there are bytes."""
    turns = [len(turn["content"].encode()) + _TOKENS_PER_TURN for turn in chat_messages(request)]
    return _TEMPLATE_TOKENS + sum(turns) + (request.config.max_tokens or 0)


def _wait_after(lm: dspy.BaseLM, failures: list[dspy.LMError], deadline: float) -> float:
    """Seconds until the next attempt. Raises if there is to be none."""
    error = failures[-1]
    message = _without_keys(lm, error.message)
    if LOG_FOLLOWS not in message:  # whose end says the most
        message = message[:_LONGEST_MESSAGE]
    # The chained error would show in a traceback, with any key that the server quoted.
    cause = error if message == error.message else None
    said = error.message.partition(LOG_FOLLOWS)[0]  # a server's log may hold any word
    # DSPy takes Anthropic's limit on tokens a minute for an overflow.
    is_busy = is_pool_full(said) or getattr(error, "status", None) == 429
    is_too_long = isinstance(error, dspy.ContextWindowExceededError) or is_overflow(said)
    if is_too_long and not is_busy:
        raise PromptTooLongError(message) from cause
    failed = f"A request to {name_of(lm)} failed"
    if _FILTERED.search(f"{message} {error.provider_code}"):
        raise BadReplyError(f"The server refused the prompt: {message}") from cause
    if not (lm.num_retries and (is_retryable_lm_error(error) or is_too_long or is_pool_full(said))):
        raise ModelError(f"{failed}: {message}") from cause
    if sum(is_pool_full(each.message) for each in failures) == _MAX_SERVER_ERRORS:
        raise ContextFullError(
            f"{failed} even when sent alone. Give the server a larger context: {message}"
        ) from cause
    if sum(getattr(each, "status", None) == 500 for each in failures) == _MAX_SERVER_ERRORS:
        raise RequestFailedError(f"{failed} {len(failures)} times: {message}") from cause
    backoff = min(_FIRST_WAIT * 2 ** min(len(failures) - 1, 10), _LONGEST_WAIT)
    # Its own generator, since the user may have seeded the module's.
    wait = max(getattr(error, "retry_after", None) or 0, random.Random().uniform(0.5, 1) * backoff)
    if time.monotonic() + wait > deadline:
        raise ModelError(
            f"{failed}, and the server needs longer than featopt waits ({PATIENCE_VARIABLE} sets "
            f"the seconds): {message}"
        ) from cause
    return wait


def _sleep(lm: dspy.BaseLM, seconds: float) -> None:
    end = time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        if seconds > 1:
            progress.show_waiting(f"waiting for {name_of(lm)}")
        stop_if_abandoned()
        current_meter().check_time()
        time.sleep(min(left, 0.25))


def _may_differ_next_time(lm: dspy.BaseLM, request: Request, response: Response) -> bool:
    engine, written = engine_of(lm), response.usage.output_tokens or 0
    if not lm.num_retries or (engine and engine.is_in_process) or is_refusal(response):
        return False
    is_one_token = request.config.logprobs is not None
    return is_one_token or written < min(
        request.config.max_tokens or math.inf, _COSTLY_REPLY_TOKENS
    )


def is_refusal(response: Response) -> bool:
    kinds = {part.type for part in response.message.parts}
    return response.finish_reason == "content_filter" or "refusal" in kinds


def _without_keys(lm: dspy.BaseLM, message: str) -> str:
    keys = [value for name, value in os.environ.items() if name.endswith("_API_KEY")]
    for key in (*keys, lm.kwargs.get("api_key")):
        if isinstance(key, str) and len(key.strip()) > 3:
            message = message.replace(key.strip(), "[key]")
    return message
