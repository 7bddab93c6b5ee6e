"""Where a model's answer is looked for before the model is asked: the journal, then the cache."""

from collections.abc import Callable
from datetime import date
from typing import Any, NamedTuple

from featopt.runtime.budget import current_meter
from featopt.store.cache import Cache
from featopt.store.journal import current_journal


class Key(NamedTuple):
    shared: str  # holds the model's whole identity
    own: str  # holds only its name, since a run folder serves one line-up


class Answer(NamedTuple):
    content: Any
    tokens: int = 0  # that this run spent on it
    was_cached: bool = False
    has_failed: bool = False


class Answers:
    """Where a server writes the date into its prompts, a cached answer serves for that day only.
    `is_dated` is asked only about new answers, since a managed server must run to tell."""

    def __init__(
        self, identity: dict[str, Any] | None, is_dated: Callable[[], bool] = lambda: False
    ) -> None:
        self._cache, self._journal = Cache(on_disk=identity is not None), current_journal()
        self._is_dated = is_dated

    def find(self, keys: list[Key]) -> dict[Key, Answer]:
        journaled, today = self._journal.find([key.own for key in keys]), _day_suffix()
        others = [key.shared for key in keys if key.own not in journaled]
        cached = self._cache.find(others + [key + today for key in others])
        found, from_cache = {}, {}
        for key in keys:
            if key.own in journaled:
                found[key] = Answer(*journaled[key.own])
            elif (content := cached.get(key.shared + today, cached.get(key.shared))) is not None:
                found[key] = from_cache[key.own] = Answer(content, was_cached=True)
        self._journal.put(from_cache)
        return found

    def charge(self, key: Key, answer: Answer) -> None:
        """Count the tokens that a found answer took before the run was resumed, once."""
        if key.own not in self._journal.charged:
            current_meter().replay_tokens(answer.tokens)
            self._journal.charged.add(key.own)

    def keep(self, answers: dict[Key, Answer]) -> None:
        self._journal.charged.update(key.own for key in answers)
        good = {key: answer for key, answer in answers.items() if not answer.has_failed}
        failed = {key.own: answer for key, answer in answers.items() if answer.has_failed}
        self._journal.put({key.own: answer for key, answer in good.items()}, failed)
        day = _day_suffix() if good and self._is_dated() else ""
        self._cache.put({key.shared + day: answer.content for key, answer in good.items()})


def _day_suffix() -> str:
    return f"@{date.today()}"
