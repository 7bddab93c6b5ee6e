"""The task and the data, in words for a prompt."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from featopt.data.dataset import Dataset
from featopt.data.labels import label_key
from featopt.errors import InputError

_MOST_CLASSES_NAMED = 30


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


def summarise_data(task: str, train: Dataset) -> str:
    words = [len(text.split()) for text in train.texts]
    short, long = np.percentile(words, [10, 90])
    if train.classes:
        shares = np.bincount(train.targets, minlength=len(train.classes)) / len(train)
        largest = np.argsort(-shares, kind="stable")[:_MOST_CLASSES_NAMED]
        spread = ", ".join(f"{shares[at]:.0%} {train.classes[at]}" for at in largest)
    else:
        low, middle, high = np.percentile(train.targets, [0, 50, 100])
        spread = f"scores from {low:.4g} to {high:.4g}, median {middle:.4g}"
    return f"{task}\n{len(train)} texts, most of {short:.0f} to {long:.0f} words: {spread}."
