"""The task and the data, in words for a prompt."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pydantic

from featopt.data.dataset import Dataset
from featopt.data.labels import label_key
from featopt.errors import InputError
from featopt.features.feature import Feature

FEW_LABELS = 8  # with more, a step that asks a model about each label costs too much

_MOST_CLASSES_NAMED = 30


class Brief(pydantic.BaseModel, frozen=True):
    """What the user asked for. A result keeps it, so that its search can go on."""

    question: str  # the user's own words
    task: str  # those, followed by the labels
    data_summary: str
    label_wordings: list[list[str]]  # each label's description and name
    required: list[Feature]
    avoid: list[str]  # topics
    dropped: list[Feature] = []
    scoring: str | None  # None for the user's own function
    class_shares: list[float] = []  # of the data as it came; empty for a score


def describe_task(task: str, data: Dataset, label_descriptions: Mapping[Any, str] | None) -> str:
    """The user's words, followed by the labels and what they mean."""
    if not isinstance(task, str) or not task.strip():
        raise InputError("`task` must say in a sentence what the label means.")
    if not isinstance(label_descriptions, Mapping | None):
        raise InputError("`label_descriptions` must be a dict from a label to its meaning.")
    meanings = {label_key(label): text for label, text in (label_descriptions or {}).items()}
    if not data.classes:
        ends = "".join(f" {end.capitalize()}: {text}." for end, text in meanings.items())
        return f"{task.strip()}\nThe label is a score.{ends}"
    if unknown := set(meanings) - set(map(label_key, data.classes)):
        raise InputError(f"`label_descriptions` names {min(unknown)!r}, which no row has as label.")
    names = [
        f"{label} ({meanings[label_key(label)]})" if label_key(label) in meanings else str(label)
        for label in data.classes[:_MOST_CLASSES_NAMED]
    ]
    if unnamed := len(data.classes) - len(names):
        names.append(f"and {unnamed} more")
    return f"{task.strip()}\nLabels: {', '.join(names)}."


def label_wordings(data: Dataset, label_descriptions: Mapping[Any, str] | None) -> list[list[str]]:
    """For each class, or for a low and a high score, its description and name if they are words."""
    meanings = {label_key(label): text for label, text in (label_descriptions or {}).items()}
    if not data.classes:
        return [[meanings[end]] if end in meanings else [] for end in ("low", "high")]
    return [
        [
            str(words).replace("_", " ")
            for words in (meanings.get(label_key(label)), label)
            if _is_words(words)
        ]
        for label in data.classes
    ]


def label_questions(wordings: list[list[str]]) -> list[Feature]:
    """Features that ask a reader for the label itself. None unless every label is in words."""
    if len(wordings) > FEW_LABELS or not all(wordings):
        return []
    return [
        Feature(name=f"label_{number}", description=f"This text is {words[0].rstrip('.')}.")
        for number, words in enumerate(wordings)
    ]


def _is_words(label: Any) -> bool:
    plain = {"yes", "no", "true", "false"}
    return isinstance(label, str) and label.casefold() not in plain and any(map(str.isalpha, label))


def summarise_data(task: str, train: Dataset) -> str:
    words = [len(text.split()) for text in train.texts]
    short, long = np.percentile(words, [10, 90])
    if train.classes:
        shares = np.array(train.class_shares)
        largest = np.argsort(-shares, kind="stable")[:_MOST_CLASSES_NAMED]
        spread = ", ".join(f"{shares[at]:.0%} {train.classes[at]}" for at in largest)
    else:
        low, middle, high = np.percentile(train.targets, [0, 50, 100])
        spread = f"scores from {low:.4g} to {high:.4g}, median {middle:.4g}"
    return f"{task}\n{len(train)} texts, most of {short:.0f} to {long:.0f} words: {spread}."
