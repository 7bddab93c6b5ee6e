"""A running vLLM or other OpenAI-compatible server."""

import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import date
from functools import cached_property
from typing import Any

import httpx
from dspy import lm15
from dspy.lm15 import Request, Response
from urllib3.exceptions import ConnectTimeoutError, HTTPError, ReadTimeoutError, SSLError

from featopt.engines.base import (
    Engine,
    FirstToken,
    chat_messages,
    is_padded,
    reply_room,
    wants_thinking,
)
from featopt.engines.connections import API_KEY_VARIABLE, Connections, Reply
from featopt.engines.replies import (
    TAG,
    error_for,
    first_tokens,
    is_passing,
    refused_fields,
)
from featopt.errors import InputError, ModelError, UnreachableError
from featopt.runtime.budget import current_meter
from featopt.runtime.concurrency import stop_if_abandoned

TIMEOUT_VARIABLE = "FEATOPT_TIMEOUT"

# A busy or CPU-bound server takes minutes to start on a reply, and up to a second a token.
_SECONDS_TO_START, _LONGEST_REPLY_SECONDS = 300, 1800
_LOOKUPS, _LOOKUP_SECONDS = 6, 15


class ServerEngine(Engine):
    """`address` is the API's root, such as http://host:8000/v1, with an optional `#model`."""

    concurrency = 32

    def __init__(self, address: str) -> None:
        self.url, wanted_model = parse_address(address)
        self._connections = Connections()
        self._refused_fields: set[str] = set()
        self._pads = False  # whether a reply has run to its cap in whitespace
        card = self._look_up(wanted_model)
        self.name = card["id"]
        self.source = f"{self.url}#{self.name}"
        # vLLM and SGLang may refuse a cap that exceeds their window. llama.cpp does not.
        self._max_model_len: int | None = card.get("max_model_len")
        self.context_window = self._max_model_len or (card.get("meta") or {}).get("n_ctx")
        self.takes_batches = self._is_vllm = card.get("owned_by") == "vllm"
        self.is_llama_cpp = card.get("owned_by") == "llamacpp"
        # The address belongs here because no server reports its dtype or quantisation.
        self.identity = {"model": self.name, "root": card.get("root"), "address": self.url}

    def complete(self, request: Request) -> Response:
        reply = self._accepted("chat/completions", lambda: self._body(request))
        with self._parsing():
            response = lm15.response_from_openai_chat(reply.json(), model=self.name)
        self._pads |= self._is_vllm and is_padded(response)
        return response

    def complete_batch(self, requests: Sequence[Request], texts: Sequence[str]) -> list[FirstToken]:
        """The server still applies its own chat template to each."""
        messages = {"messages": list(map(chat_messages, requests))}
        try:
            reply = self._accepted(
                "chat/completions/batch", lambda: self._body(requests[0]) | messages
            )
        except lm15.InvalidRequestError as error:
            self.takes_batches &= isinstance(error, lm15.ContextLengthError)
            raise
        with self._parsing():
            return first_tokens(reply.content, len(requests))

    def is_dated(self) -> bool:
        return self._is_vllm and self._writes_the_date

    @cached_property
    def _writes_the_date(self) -> bool:
        greeting = {"model": self.name, "messages": [{"role": "user", "content": "Hello."}]}
        try:
            tokens = self._beside_api("tokenize", greeting).json()["tokens"]
            shown = self._beside_api("detokenize", {"model": self.name, "tokens": tokens})
            return str(date.today().year) in shown.json()["prompt"]
        except (HTTPError, lm15.ServerError, lm15.RateLimitError):
            return True  # unknown, so its answers serve for today only
        except (lm15.LM15Error, ValueError, KeyError):
            return False  # a gateway may hide these routes for good

    def metrics(self) -> str:
        """vLLM's, in Prometheus's format. Empty for another server."""
        with suppress(HTTPError, lm15.LM15Error):
            return self._beside_api("metrics").text if self._is_vllm else ""
        return ""

    def close(self) -> None:
        self._connections.close()
        self._connections = Connections()

    def _accepted(self, path: str, make_body: Callable[[], dict[str, Any]]) -> Reply:
        reply = self._post(path, body := make_body())
        while refused := refused_fields(body, reply):
            self._refused_fields |= refused
            reply = self._post(path, body := make_body())
        if not reply.is_success:
            raise error_for(reply)
        return reply

    @contextmanager
    def _parsing(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, TypeError, LookupError, lm15.LM15Error) as error:
            raise lm15.ServerError(
                f"{self.url} sent no chat completion: {error}", status=500
            ) from error

    def _beside_api(self, path: str, body: dict[str, Any] | None = None) -> Reply:
        url = f"{self.url.removesuffix('/v1')}/{path}"
        if not (reply := self._connections.request(url, body, _LOOKUP_SECONDS)).is_success:
            raise error_for(reply)
        return reply

    def _look_up(self, wanted_model: str) -> dict[str, Any]:
        reply = self._list_models()
        if reply.status in (401, 403):
            raise ModelError(f"{self.url} refused the request. Put its key in {API_KEY_VARIABLE}.")
        try:
            cards = {card["id"]: card for card in reply.json()["data"]}
        except (ValueError, KeyError, TypeError):
            raise ModelError(
                f"{self.url}/models gave no list of models (HTTP {reply.status}). "
                "Expected the root of an OpenAI-compatible API, such as http://host:8000/v1."
            ) from None
        if wanted_model in cards:
            return cards[wanted_model]
        if not wanted_model and len(cards) == 1:
            return next(iter(cards.values()))
        raise ModelError(
            f"{self.url} serves {', '.join(list(cards)[:20]) or 'no model'}"
            f"{f', but not {wanted_model}' if wanted_model else ''}. Name one as {self.url}#MODEL."
        )

    def _list_models(self) -> Reply:
        """A server that stumbles is asked again. An address where none listens fails at once."""
        for attempt in range(1, _LOOKUPS + 1):
            try:
                reply = self._connections.request(f"{self.url}/models", None, _LOOKUP_SECONDS)
                if not is_passing(reply):
                    return reply
                problem = f"HTTP {reply.status}; it may still be loading"
            except HTTPError as error:
                problem = str(error.__cause__ or error)
                if isinstance(error, ConnectTimeoutError | ReadTimeoutError | SSLError):
                    break
            time.sleep(0.1 * attempt)
        raise UnreachableError(
            f"Cannot reach a server at {self.url} ({problem}). "
            "Check that it is running, and its address and port."
        )

    def _body(self, request: Request) -> dict[str, Any]:
        config = request.config
        window = self._max_model_len
        body = {
            "model": self.name,
            "messages": chat_messages(request),
            "max_tokens": reply_room(request, window) if window else config.max_tokens,
            "temperature": config.temperature,
            "top_p": config.top_p,
            "seed": config.seed,
            "stop": list(config.stop) or None,
            "response_format": _wire_format(config.response_format),
        }
        schema = (config.response_format or {}).get("schema")
        if self._pads and schema and not (wants_thinking(request) or TAG in self._refused_fields):
            # The one way in which a request can bound xgrammar's whitespace.
            bounded = {"type": "json_schema", "json_schema": schema, "max_whitespace_cnt": 1}
            body["response_format"] = {"type": TAG, "format": bounded}
        if "max_tokens" in self._refused_fields:
            body["max_completion_tokens"] = body["max_tokens"]
        if config.logprobs is not None:
            body |= {"logprobs": True, "top_logprobs": config.logprobs}
        if (thinking := wants_thinking(request)) is not None:
            body["chat_template_kwargs"] = {"enable_thinking": thinking}
            body["reasoning_effort"] = config.reasoning.effort if thinking else "none"
        return {
            name: value
            for name, value in body.items()
            if value is not None and name not in self._refused_fields
        }

    def _post(self, path: str, body: dict[str, Any]) -> Reply:
        stop_if_abandoned()
        usual = timeout_for(body.get("max_tokens") or body.get("max_completion_tokens"))
        seconds = min(usual, max(current_meter().seconds_left, 0.1))
        try:
            return self._connections.request(f"{self.url}/{path}", body, seconds)
        except HTTPError as error:
            raise lm15.TransportError(f"No reply from {self.url}: {error!r}") from error


def timeout_for(max_tokens: int | None) -> float:
    usual = min(_SECONDS_TO_START + (max_tokens or math.inf), _LONGEST_REPLY_SECONDS)
    return seconds_from(TIMEOUT_VARIABLE, usual)


def seconds_from(variable: str, default: float) -> float:
    try:
        return float(os.environ.get(variable) or default)
    except ValueError:
        raise InputError(f"{variable} must be a number of seconds.") from None


def parse_address(address: str) -> tuple[str, str]:
    try:
        url = httpx.URL(address)
    except httpx.InvalidURL as error:
        raise InputError(f"The server's address is not a valid URL: {error}") from None
    if url.userinfo or url.query:
        raise InputError(
            "A server's address is saved with the result, so it must hold no password or query. "
            f"Put the key in {API_KEY_VARIABLE}."
        )
    root = url.copy_with(path=url.path.rstrip("/") or "/v1", fragment=None)
    return str(root), url.fragment


def _wire_format(response_format: dict[str, Any] | None) -> dict[str, Any] | None:
    if response_format is None or response_format["type"] != "json_schema":
        return response_format
    details = {key: value for key, value in response_format.items() if key != "type"}
    return {"type": "json_schema", "json_schema": {"name": "reply", **details}}
