"""Several servers of one model, used as one."""

import threading
import time
import warnings
from collections.abc import Callable, Sequence
from itertools import chain
from random import Random

from dspy import lm15
from dspy.lm15 import Request, Response

from featopt.engines.base import Engine, FirstToken, chat_messages
from featopt.engines.server import ServerEngine, parse_address
from featopt.errors import InputError, UnreachableError
from featopt.runtime import context
from featopt.runtime.concurrency import Outcome, concurrently

SEPARATOR = ","  # between addresses, in one string

_SECONDS_LEFT_ALONE = 15  # after a replica fails


class Replicas(Engine):
    """While a replica is down, the others share its requests."""

    def __init__(self, addresses: Sequence[str]) -> None:
        self._addresses = {parse_address(address)[0]: address for address in addresses}
        self._servers: dict[str, ServerEngine] = {}
        self._failed_at = dict.fromkeys(self._addresses, -float("inf"))
        self._opening = threading.Lock()
        down = []
        for url in self._addresses:
            try:
                self._server(url)
            except UnreachableError as error:
                self._failed_at[url] = time.monotonic()
                down.append(error)
        if not self._servers:
            raise down[0]
        for each in down:
            warnings.warn(f"{each} Until then, the other replicas do its work.", stacklevel=2)
        first = next(iter(self._servers.values()))
        self.name = first.name
        self.source = SEPARATOR.join(f"{url}#{self.name}" for url in self._addresses)
        self.identity = first.identity | {"address": SEPARATOR.join(sorted(self._addresses))}
        self.concurrency = first.concurrency * len(self._addresses)
        self.takes_batches, self.context_window = first.takes_batches, first.context_window
        self.is_llama_cpp = first.is_llama_cpp

    def complete(self, request: Request) -> Response:
        subject = context.current().text or str(chat_messages(request))
        return self._on_first_that_answers(subject, lambda server: server.complete(request))

    def complete_batch(self, requests: Sequence[Request], texts: Sequence[str]) -> list[FirstToken]:
        homes = {text: self._by_preference(text)[0] for text in set(texts)}

        def complete_at(url: str) -> list[tuple[int, FirstToken]]:
            places = [at for at, text in enumerate(texts) if homes[text] == url]
            own = [requests[at] for at in places], [texts[at] for at in places]
            replies = self._on_first_that_answers(own[1][0], lambda x: x.complete_batch(*own))
            return list(zip(places, replies, strict=True))

        try:
            parts = concurrently(complete_at, set(homes.values()), len(self._addresses))
            responses = dict(chain.from_iterable(parts))
        finally:
            self.takes_batches = all(x.takes_batches for x in list(self._servers.values()))
        return [responses[at] for at in range(len(requests))]

    def is_dated(self) -> bool:
        return self._on_first_that_answers("", ServerEngine.is_dated)

    def close(self) -> None:
        for server in self._servers.values():
            server.close()

    def _on_first_that_answers(
        self, subject: str, ask: Callable[[ServerEngine], Outcome]
    ) -> Outcome:
        failure: Exception | None = None
        for url in self._by_preference(subject):
            try:
                return ask(self._server(url))
            except UnreachableError:
                self._failed_at[url] = time.monotonic()
            except (lm15.TransportError, lm15.ServerError) as error:
                self._failed_at[url], failure = time.monotonic(), error
        assert failure  # one replica is open, and it either answers or fails so
        raise failure

    def _server(self, url: str) -> ServerEngine:
        """One that was down at the start is looked up when its turn comes."""
        if url in self._servers:
            return self._servers[url]
        server = ServerEngine(self._addresses[url])
        with self._opening:
            known = [*self._servers.values(), server]
            if len({(x.name, x.identity["root"]) for x in known}) > 1:
                served = ", ".join(f"{x.url} has {x.identity['root'] or x.name}" for x in known)
                raise InputError(f"Replicas must serve one model under one name, but {served}.")
            return self._servers.setdefault(url, server)

    def _by_preference(self, subject: str) -> list[str]:
        order = Random(subject).sample(list(self._addresses), len(self._addresses))
        lately = time.monotonic() - _SECONDS_LEFT_ALONE
        return sorted(order, key=lambda url: self._failed_at[url] > lately)
