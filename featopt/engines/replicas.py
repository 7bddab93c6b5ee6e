"""Several servers of one model, used as one."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from random import Random

from dspy import lm15
from dspy.lm15 import Request, Response

from featopt.engines.base import Engine, chat_messages
from featopt.engines.server import ServerEngine
from featopt.errors import InputError

SEPARATOR = ","  # between addresses, in one string

_SECONDS_LEFT_ALONE = 15  # after a replica fails
_subject: ContextVar[str | None] = ContextVar("featopt_subject", default=None)


@contextmanager
def about(text: str) -> Iterator[None]:
    """Requests about one text go to one replica, whose cache then holds the text."""
    token = _subject.set(text)
    try:
        yield
    finally:
        _subject.reset(token)


class Replicas(Engine):
    """While a replica is down, the others share its requests."""

    def __init__(self, addresses: Sequence[str]) -> None:
        self._servers = [ServerEngine(address) for address in addresses]
        first = self._servers[0]
        models = {x.url: (x.name, x.identity["root"]) for x in self._servers}
        if len(set(models.values())) > 1:
            served = ", ".join(f"{url} has {root or name}" for url, (name, root) in models.items())
            raise InputError(f"Replicas must serve one model under one name, but {served}.")
        self.name, self.source = first.name, SEPARATOR.join(x.source for x in self._servers)
        self.identity = first.identity | {"address": SEPARATOR.join(sorted(models))}
        self.concurrency = sum(server.concurrency for server in self._servers)
        self._failed_at = dict.fromkeys(self._servers, -float("inf"))

    def complete(self, request: Request) -> Response:
        *preferred, last = self._by_preference(_subject.get() or str(chat_messages(request)))
        for server in preferred:
            try:
                return server.complete(request)
            except (lm15.TransportError, lm15.ServerError):
                self._failed_at[server] = time.monotonic()
        return last.complete(request)

    def close(self) -> None:
        for server in self._servers:
            server.close()

    def _by_preference(self, subject: str) -> list[ServerEngine]:
        order = Random(subject).sample(self._servers, len(self._servers))
        lately = time.monotonic() - _SECONDS_LEFT_ALONE
        return sorted(order, key=lambda server: self._failed_at[server] > lately)
