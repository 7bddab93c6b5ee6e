"""Where a model's answer is looked for before the model is asked: the journal, then the cache."""

from typing import Any, NamedTuple

from featopt.budget import current_meter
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
    def __init__(self, identity: dict[str, Any] | None) -> None:
        self._cache, self._journal = Cache(on_disk=identity is not None), current_journal()

    def find(self, keys: list[Key]) -> dict[Key, Answer]:
        found, from_cache = {}, {}
        for key in keys:
            if (entry := self._journal.get(key.own)) is not None:
                found[key] = Answer(*entry)
            elif (content := self._cache.get(key.shared)) is not None:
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
        self._cache.put({key.shared: answer.content for key, answer in good.items()})
