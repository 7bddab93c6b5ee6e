"""One call, checked as far as it can be without its rows. Every front door builds one."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any

from featopt.data.notation import Notation
from featopt.errors import InputError
from featopt.pipeline.options import Options
from featopt.runtime.budget import Budget, check_budget
from featopt.search.apo import APO
from featopt.search.autoqual.method import AutoQual
from featopt.search.base import Method
from featopt.search.pooled.method import Pooled
from featopt.tables.codebook import as_codebook
from featopt.targets.missing import as_entries
from featopt.targets.reading import LabelReader

METHODS: dict[str, Any] = {each.name: each for each in (Pooled, APO, AutoQual)}


@dataclass(kw_only=True, eq=False, repr=False)
class Config(Options):
    """The options, and those of `optimize` that scikit-learn passes in its own way."""

    groups: Any = None
    controls: Any = None
    sample_weight: Any = None
    time: Any = None
    segments: Any = None
    holdout: Any = "auto"
    run_dir: str | os.PathLike[str] | None = None
    overwrite: bool = False

    def __post_init__(self) -> None:
        self.required, self.topics = as_codebook(self.features).features, _topics(self.avoid)
        self.settings, self.caps = check_method(self.method, self.effort), check_budget(self.budget)
        self.seed = whole_number("seed", self.seed, 0)
        if self.n_features is not None:
            self.n_features = whole_number("n_features", self.n_features, 1)
        if (most := self.n_features or self.settings.n_features) and len(self.required) > most:
            raise InputError(
                f"Your {len(self.required)} features do not fit within n_features={most}. Raise it."
            )
        check_can_hold(self.caps, self.settings)
        separators = [self.tag_sep] if isinstance(self.tag_sep, str) else self.tag_sep or []
        labels = LabelReader(self.kind, self.label_order is not None, [*filter(None, separators)])
        self.notation = Notation(labels, as_entries(self.missing), self.date_format)
        self.folder = None if self.run_dir is None else Path(self.run_dir).expanduser()


def check_method(method: str | Method, effort: str | None, **settings: Any) -> Method:
    """`settings` apply to a method that is given by its name."""
    if isinstance(method, str) and method.lower() in METHODS:
        method = METHODS[method.lower()](**settings)
    if not isinstance(method, Method):
        raise InputError(f"`method` must be one of {', '.join(METHODS)}, but got {method!r}.")
    if effort is not None and effort not in method.efforts:
        raise InputError(f"`effort` must be one of {', '.join(method.efforts)}, not {effort!r}.")
    for name, reason in method.unused.items():
        # A result's stored settings have every name, at its default.
        usual = [type(method).model_fields[name].default]
        usual += [each.get(name) for each in method.efforts.values()]
        if getattr(method, name) not in usual:
            raise InputError(f"The method {method.name} takes no `{name}`: {reason}.")
    return method


def check_can_hold(budget: Budget, settings: Method) -> None:
    if budget.tokens and settings.student and settings.student.adapter:
        raise InputError("A budget of tokens cannot hold a student that has your own DSPy adapter.")


def whole_number(name: str, given: Any, least: int) -> int:
    if not isinstance(given, Integral) or not least <= int(given) < 2**32:
        raise InputError(f"`{name}` must be a whole number of {least} or more, not {given!r}.")
    return int(given)


def _topics(given: Iterable[str] | str | None) -> list[str]:
    topics = [given] if isinstance(given, str) else given or []
    if isinstance(topics, Iterable):
        topics = list(topics)
        if all(isinstance(topic, str) and topic.strip() for topic in topics):
            return [topic.strip().rstrip(".") for topic in topics]
    raise InputError(f"`avoid` must be a list of topics in words, not {given!r:.60}.")
