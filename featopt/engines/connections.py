"""HTTP to one server. urllib3 takes a third of the CPU time that httpx does for each request."""

import json
import os
import ssl
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

import urllib3

from featopt.errors import InputError

API_KEY_VARIABLE = "FEATOPT_API_KEY"

_SECONDS_TO_CONNECT = 5
_SECONDS_IDLE = 30  # a firewall may forget a connection that is unused for longer
_MOST_KEPT_OPEN = 256


class Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]
    content: bytes

    @property
    def is_success(self) -> bool:
        return 200 <= self.status < 300

    @property
    def text(self) -> str:
        return self.content.decode(errors="replace")

    def json(self) -> Any:
        return json.loads(self.content)


class Connections:
    """Follows no redirect and no proxy from the environment: the user named neither host."""

    def __init__(self) -> None:
        key = os.environ.get(API_KEY_VARIABLE, "").strip()
        if not (key.isascii() and key.isprintable()):
            raise InputError(f"The key in {API_KEY_VARIABLE} holds a line break or odd character.")
        self._pool = urllib3.PoolManager(
            headers={"Authorization": f"Bearer {key}"} if key else {},
            maxsize=_MOST_KEPT_OPEN,
            retries=False,
            ssl_context=ssl.create_default_context(),
        )
        self._last_used = time.monotonic()

    def request(self, url: str, body: dict[str, Any] | None, seconds: float) -> Reply:
        """Posts the body, or with none gets the page. Raises urllib3's errors if no reply comes."""
        started = time.monotonic()
        if started > self._last_used + _SECONDS_IDLE:
            self._pool.clear()
        self._last_used = started
        reply = self._pool.request(
            "GET" if body is None else "POST",
            url,
            json=body,
            timeout=urllib3.Timeout(connect=_SECONDS_TO_CONNECT, read=seconds),
            redirect=False,
            preload_content=False,
        )
        content = b""
        # Some gateways send spaces while they wait, and each would restart the time-out.
        while piece := reply.read1():
            content += piece
            if time.monotonic() > started + seconds:
                reply.close()
                raise urllib3.exceptions.TimeoutError("The read timed out before the reply's end.")
        return Reply(reply.status, reply.headers, content)

    def close(self) -> None:
        self._pool.clear()
