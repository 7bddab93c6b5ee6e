"""Every option of a search, declared once. It imports little, so that `--help` is instant."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from featopt.engines.connect import ModelSource
    from featopt.engines.helper_models import HelperSource
    from featopt.features.feature import Feature
    from featopt.runtime.budget import Budget
    from featopt.search.base import Method


def _flag(kind: Any, meaning: str, default: Any = None) -> Any:
    """An option that `featopt fit` takes as it is, under its own name."""
    return field(default=default, metadata={"type": kind, "help": meaning})


@dataclass(kw_only=True, eq=False, repr=False)
class Options:
    """As they were given. `featopt.optimize` explains each, and `Config` checks them."""

    task: str = field(default="", kw_only=False)
    method: "str | Method" = "pooled"
    effort: str | None = _flag(str | None, "quick, standard, thorough or paper.")
    lm: "ModelSource | None" = _flag(str | None, "A server's URL, vllm:MODEL, a model or a folder.")
    reader: "ModelSource | None" = _flag(str | None, "The model that reads values. Default: --lm.")
    judge: "HelperSource" = _flag(str | None, "The entailment model that finds leaks, or none.")
    embedder: "HelperSource" = _flag(str | None, "The sentence encoder, or none.")
    n_features: int | None = _flag(int | None, "The most features to keep.")
    features: "Iterable[Feature | dict[str, Any] | str] | os.PathLike[str] | None" = None
    avoid: Iterable[str] | str | None = _flag(list[str] | None, "A topic to keep out. Repeatable.")
    focus: Any = _flag(str | None, "List only reasons for this class, or for low or high.")
    label_descriptions: Mapping[Any, str] | None = None
    kind: str | None = _flag(
        str | None, "classification, regression, ordinal, multilabel or preference."
    )
    label_order: Sequence[Any] | None = _flag(
        list[str] | None, "The labels from lowest to highest, with commas between, or one a flag."
    )
    tag_sep: str | Sequence[str] | None = _flag(
        list[str] | None, "What stands between joined tags. Repeatable. Default: detected."
    )
    missing: Any = _flag(
        list[str] | None, "A code for no answer, such as 99 or COLUMN=99, or none. Repeatable."
    )
    date_format: str | None = _flag(str | None, "That of --dates, such as %d/%m/%Y, or number.")
    language: str | None = _flag(str | None, "That of the texts, such as de. Default: detected.")
    scoring: str | Callable[..., float] | None = None
    holdout: Any = None
    budget: "Budget | None" = None
    seed: int = _flag(int, "Fixes the splits and the sampling.", 0)
    verbose: bool = True
