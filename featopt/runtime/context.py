"""All the state that goes along unseen, since it must cross DSPy's calls and worker threads."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple


class Context(NamedTuple):
    meter: Any = None  # an engine deep below a DSPy module must stop at a cap
    journal: Any = None  # and so must the adapter find a resumed run's replies
    progress: Any = None  # one display, however deeply steps are nested
    abandoned: threading.Event | None = None  # set once a worker's caller has stopped
    text: str | None = None  # that a request is about, so that it goes to that text's replica
    is_own_request: bool = False  # DSPy's warning of a cut reply is for the user's requests only


_current = ContextVar("featopt", default=Context())  # noqa: B039 - it is immutable
current = _current.get


@contextmanager
def using(**changes: Any) -> Iterator[None]:
    token = _current.set(current()._replace(**changes))
    try:
        yield
    finally:
        _current.reset(token)
