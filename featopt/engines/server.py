"""A running vLLM or other OpenAI-compatible server."""

import math
import os
import ssl
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

import httpx
from dspy import lm15
from dspy.lm15 import Request, Response

from featopt.budget import current_meter
from featopt.engines.base import Engine, chat_messages, is_overflow, reply_room, wants_thinking
from featopt.errors import InputError, ModelError, UnreachableError
from featopt.threads import stop_if_abandoned

API_KEY_VARIABLE = "FEATOPT_API_KEY"
TIMEOUT_VARIABLE = "FEATOPT_TIMEOUT"

# A busy or CPU-bound server takes minutes to start on a reply, and up to a second a token.
_SECONDS_TO_START, _LONGEST_REPLY_SECONDS = 300, 1800
_LOOKUPS = 6
_LOOKUP_TIMEOUT = httpx.Timeout(15, connect=5)
_THINKING_FIELDS = ("chat_template_kwargs", "reasoning_effort")
_SAMPLING_FIELDS = ("max_tokens", "temperature", "top_p", "seed")


class ServerEngine(Engine):
    """`address` is the API's root, such as http://host:8000/v1, with an optional `#model`."""

    concurrency = 32

    def __init__(self, address: str) -> None:
        self.url, wanted_model = parse_address(address)
        self._client = self._new_client()
        self._refused_fields: set[str] = set()
        card = self._look_up(wanted_model)
        self.name = card["id"]
        self.source = f"{self.url}#{self.name}"
        self._context_window: int | None = card.get("max_model_len")
        # The address belongs here because no server reports its dtype or quantisation.
        self.identity = {"model": self.name, "root": card.get("root"), "address": self.url}

    def complete(self, request: Request) -> Response:
        body = self._body(request)
        reply = self._post(body)
        while refused := _refused_fields(body, reply):
            self._refused_fields |= refused
            body = self._body(request)
            reply = self._post(body)
        if not reply.is_success:
            raise _error_for(reply)
        try:
            return lm15.response_from_openai_chat(reply.json(), model=self.name)
        except (ValueError, TypeError, lm15.LM15Error) as error:
            raise lm15.ServerError(
                f"{self.url} sent no chat completion: {error}", status=500
            ) from error

    def close(self) -> None:
        self._client.close()
        self._client = self._new_client()

    def _new_client(self) -> httpx.Client:
        key = os.environ.get(API_KEY_VARIABLE, "").strip()
        if not (key.isascii() and key.isprintable()):
            raise InputError(f"The key in {API_KEY_VARIABLE} holds a line break or odd character.")
        return httpx.Client(
            headers={"Authorization": f"Bearer {key}"} if key else {},
            verify=ssl.create_default_context(),
            trust_env=False,  # a proxy from the environment is a host that the user did not name
        )

    def _look_up(self, wanted_model: str) -> dict[str, Any]:
        reply = self._list_models()
        if reply.status_code in (401, 403):
            raise ModelError(f"{self.url} refused the request. Put its key in {API_KEY_VARIABLE}.")
        try:
            cards = {card["id"]: card for card in reply.raise_for_status().json()["data"]}
        except (httpx.HTTPStatusError, ValueError, KeyError, TypeError):
            raise ModelError(
                f"{self.url}/models gave no list of models (HTTP {reply.status_code}). "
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

    def _list_models(self) -> httpx.Response:
        """A server that stumbles is asked again. An address where none listens fails at once."""
        for attempt in range(1, _LOOKUPS + 1):
            try:
                reply = self._client.get(f"{self.url}/models", timeout=_LOOKUP_TIMEOUT)
                if not _is_passing(reply):
                    return reply
                problem = f"HTTP {reply.status_code}; it may still be loading"
            except httpx.RequestError as error:
                problem = str(error)
                if isinstance(error, httpx.ConnectError | httpx.TimeoutException):
                    break
            time.sleep(0.1 * attempt)
        raise UnreachableError(
            f"Cannot reach a server at {self.url} ({problem}). "
            "Check that it is running, and its address and port."
        )

    def _body(self, request: Request) -> dict[str, Any]:
        config = request.config
        window = self._context_window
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

    def _post(self, body: dict[str, Any]) -> httpx.Response:
        stop_if_abandoned()
        tokens = body.get("max_tokens") or body.get("max_completion_tokens") or math.inf
        usual = min(_SECONDS_TO_START + tokens, _LONGEST_REPLY_SECONDS)
        seconds = min(seconds_from(TIMEOUT_VARIABLE, usual), max(current_meter().seconds_left, 0.1))
        deadline, timeout = time.monotonic() + seconds, httpx.Timeout(seconds, connect=5)
        url, content = f"{self.url}/chat/completions", b""
        try:
            with self._client.stream("POST", url, json=body, timeout=timeout) as reply:
                # Some gateways send spaces while they wait, and each would restart the time-out.
                for piece in reply.iter_raw():
                    content += piece
                    if time.monotonic() > deadline:
                        raise httpx.ReadTimeout("The reply did not end in time.")
            return httpx.Response(reply.status_code, headers=reply.headers, content=content)
        except httpx.RequestError as error:
            raise lm15.TransportError(f"No reply from {self.url}: {error!r}") from error


def seconds_from(variable: str, default: float) -> float:
    try:
        return float(os.environ.get(variable) or default)
    except ValueError:
        raise InputError(f"{variable} must be a number of seconds.") from None


def _refused_fields(body: dict[str, Any], reply: httpx.Response) -> set[str]:
    """Servers disagree on the switch for thinking, and OpenAI's reasoning models fix sampling."""
    if reply.status_code not in (400, 422):
        return set()
    quoted = {name: name for name in _THINKING_FIELDS}
    if "unsupported" in reply.text.lower():
        quoted |= {name: f"'{name}'" for name in _SAMPLING_FIELDS}
    return {name for name, mention in quoted.items() if name in body and mention in reply.text}


def _is_passing(reply: httpx.Response) -> bool:
    """A spent quota comes with the status of a rate limit, and does not pass."""
    is_busy = reply.status_code in (408, 429) and "insufficient_quota" not in reply.text
    return is_busy or (reply.status_code >= 500 and reply.status_code != 501)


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


def _error_for(reply: httpx.Response) -> Exception:
    status, message = reply.status_code, reply.text
    if status in (401, 403):
        # The body is left out: some servers quote the key that they refused.
        return lm15.AuthError(f"The server refused the key in {API_KEY_VARIABLE}.", status=status)
    if is_overflow(message):
        return lm15.ContextLengthError(message, status=status)
    if not _is_passing(reply):
        return lm15.InvalidRequestError(message, status=status)
    kind = lm15.RateLimitError if status == 429 else lm15.ServerError
    return kind(f"HTTP {status}: {message}", status=status, retry_after=_retry_after(reply))


def _retry_after(reply: httpx.Response) -> float | None:
    """The header holds seconds or a date."""
    written = reply.headers.get("Retry-After", "")
    with suppress(ValueError):
        return max(float(written), 0)
    with suppress(ValueError):
        return max(parsedate_to_datetime(written).timestamp() - time.time(), 0)
    return None
