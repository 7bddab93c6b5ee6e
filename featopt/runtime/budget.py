"""Caps on what a run may use, and the meter that holds it to them."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pydantic

from featopt.errors import InputError, first_problem
from featopt.runtime import context
from featopt.runtime.cost import Cost

_RATE_MARGIN = 1.25  # later texts may be longer, and a server busier
_MAX_RESERVED = 0.4  # of a cap: the first reads can be slow, and must not end the search
_MAX_RESERVED_WITH_FIT = 0.7
_SHARE_FOR_SCORING = 0.1  # of the seconds, for the baselines and the resampling
_MAX_SECONDS_FOR_SCORING = 120


class Budget(pydantic.BaseModel, frozen=True, extra="forbid"):
    """Hard caps on a whole run. The search stops early enough for the holdout to be scored and,
    under a cap on seconds, for the final model to be fitted on all its rows.

    Attributes:
        reads: Distinct (feature, text) values, cached or not.
        tokens: Of all prompts and replies. A value from the cache costs none.
        seconds: Of this call.
        trials: Rows of `result.trials`.
    """

    reads: int | None = pydantic.Field(None, ge=1)
    tokens: int | None = pydantic.Field(None, ge=1)
    seconds: float | None = pydantic.Field(None, gt=0)
    trials: int | None = pydantic.Field(None, ge=1)

    def __init__(self, **caps: Any) -> None:
        try:
            super().__init__(**caps)
        except pydantic.ValidationError as error:
            raise InputError(f"Budget: {first_problem(error)}") from None


def check_budget(given: Any) -> Budget:
    if not isinstance(given, Budget | None):
        raise InputError(f"`budget` must be like featopt.Budget(reads=5000), not {given!r:.60}.")
    return given or Budget()


class Stop(BaseException):
    """A cap is reached. It is no Exception, so that no handler of failures takes it for one."""

    def __init__(self, reason: str) -> None:
        self.reason = reason  # a field of Budget, or "interrupted"


@dataclass
class _Rate:
    reads: int = 0
    used: float = 0

    def add(self, reads: int, used: float) -> None:
        self.reads, self.used = self.reads + reads, self.used + used

    @property
    def per_read(self) -> float:
        return _RATE_MARGIN * self.used / max(self.reads, 1)


class Meter:
    """Work asks before it starts, so that a cap is never passed.

    Reads for the holdout are kept back, together with the tokens and seconds that they will take
    at the rate of the reads so far. So are the seconds for the `unread_fit_rows`: otherwise the
    same features would give a worse model on a slower machine.
    """

    def __init__(self, budget: Budget, cost: Cost, started: float | None = None) -> None:
        self.budget, self.cost = budget, cost
        self.holdout_rows = self.unread_fit_rows = self.features_to_score = 0
        self.is_interrupted = False
        self._started = time.monotonic() if started is None else started
        self._trials = self._promised_tokens = 0
        self._read_tokens, self._read_seconds = _Rate(), _Rate()
        self._settled = threading.Condition()

    def reserve_for(self, n_features: int) -> None:
        """A search says how many it would keep if it ended now."""
        self.features_to_score = n_features

    @property
    def _reserved_reads(self) -> int:
        return self.holdout_rows * self.features_to_score

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    @property
    def seconds_per_read(self) -> float:
        return self._read_seconds.per_read / _RATE_MARGIN

    @property
    def seconds_left(self) -> float:
        """For models."""
        if (cap := self.budget.seconds) is None:
            return math.inf
        for_scoring = min(cap * _SHARE_FOR_SCORING, _MAX_SECONDS_FOR_SCORING)
        reserved = self._reserved(cap, self._read_seconds)
        if self.unread_fit_rows and self._trials > 1:  # before that there may be nothing to fit
            reads = self._reserved_reads + self.unread_fit_rows * self.features_to_score
            reserved = min(reads * self._read_seconds.per_read, _MAX_RESERVED_WITH_FIT * cap)
        return cap - self.seconds - for_scoring - reserved

    @property
    def affordable_reads(self) -> float:
        """At the rates so far."""
        tokens = self._tokens_left(self.budget.tokens) if self.budget.tokens else math.inf
        rates = [(tokens, self._read_tokens), (self.seconds_left, self._read_seconds)]
        reads = (self.budget.reads or math.inf) - self.cost.reads - self._reserved_reads
        return min([reads, *(left / rate.per_read for left, rate in rates if rate.used)])

    def check_time(self) -> None:
        if self.is_interrupted:
            raise Stop("interrupted")
        if self.seconds_left <= 0:
            raise Stop("seconds")

    def allow_reads(self, count: int) -> None:
        cap = self.budget.reads
        if count and cap and self.cost.reads + count + self._reserved_reads > cap:
            raise Stop("reads")

    def check_trials(self) -> None:
        if self._trials == self.budget.trials:
            raise Stop("trials")

    def start_trial(self) -> None:
        self.check_trials()
        self.check_time()
        self._trials += 1

    def note_reads(self, count: int, tokens: int, seconds: float | None) -> None:
        """Those from a journal were not timed."""
        self._read_tokens.add(count, tokens)
        if seconds is not None:
            self._read_seconds.add(count, seconds)

    @contextmanager
    def request(self, most_tokens: Callable[[], int]) -> Iterator[Callable[[int | None], int]]:
        """Wait until the most that a request can use fits. Yields a function to report its use,
        which charges that most if the use is unknown, and returns the charge."""
        self.check_time()
        cap = self.budget.tokens
        promise = most_tokens() if cap else 0
        with self._settled:
            while cap and promise + self._promised_tokens > self._tokens_left(cap):
                if not self._promised_tokens:
                    raise Stop("tokens")
                self._settled.wait()
            self._promised_tokens += promise
        try:
            yield lambda used: self.add_tokens(promise if used is None else used)
        finally:
            with self._settled:
                self._promised_tokens -= promise
                self._settled.notify_all()

    def add_tokens(self, count: int) -> int:
        with self._settled:
            self.cost.tokens += count
        return count

    def note_invalid_reply(self) -> None:
        with self._settled:
            self.cost.invalid_replies += 1

    def replay_tokens(self, count: int) -> None:
        """Those that this run spent before it was resumed."""
        with self._settled:
            if count and (cap := self.budget.tokens) and count > self._tokens_left(cap):
                raise Stop("tokens")
            self.cost.tokens += count

    def _tokens_left(self, cap: int) -> float:
        return cap - self.cost.tokens - self._reserved(cap, self._read_tokens)

    def _reserved(self, cap: float, rate: _Rate) -> float:
        return min(self._reserved_reads * rate.per_read, _MAX_RESERVED * cap)


def current_meter() -> Meter:
    """Outside a run, one with no caps."""
    return context.current().meter or Meter(Budget(), Cost())
