"""The task and the data, in words for a prompt."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pydantic

from featopt.data.controls import Control
from featopt.data.dataset import Dataset
from featopt.data.languages import Languages, name_of
from featopt.data.parts import has_parts
from featopt.data.texts import fields_in
from featopt.errors import InputError
from featopt.features.feature import Feature
from featopt.targets.labels import label_key, name_some

FEW_LABELS = 8  # with more, a step that asks a model about each label costs too much


class TaskSpec(pydantic.BaseModel, frozen=True):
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
    languages: Languages = Languages()
    controls: list[Control] = []
    fields: list[str] = []  # of each row, if it has any
    hints: list[str] = []  # what else whoever proposes should know of the data
    focus: int | None = None  # the place of the one pole whose reasons are wanted

    @property
    def steering(self) -> str:
        """Lines to follow any prompt that asks for features. They name no label."""
        avoid = [f"Use no feature about: {'; '.join(self.avoid)}."] * bool(self.avoid)
        return "".join(f"\n{line}" for line in (*self.hints, *avoid))


def describe_task(task: str, data: Dataset, label_descriptions: Mapping[Any, str] | None) -> str:
    """The user's words, followed by the labels and what they mean."""
    if not isinstance(task, str) or not task.strip():
        raise InputError("`task` must say in a sentence what the label means.")
    if not isinstance(label_descriptions, Mapping | None):
        raise InputError("`label_descriptions` must be a dict from a label to its meaning.")
    return f"{task.strip()}\n{data.target.describe(_by_key(label_descriptions))}"


def label_wordings(data: Dataset, label_descriptions: Mapping[Any, str] | None) -> list[list[str]]:
    return data.target.wordings(_by_key(label_descriptions))


def place_of_focus(data: Dataset, focus: Any) -> int | None:
    if focus is None:
        return None
    keys = list(map(label_key, poles := data.target.poles))
    if label_key(focus) not in keys:
        raise InputError(f"`focus` must be one of {name_some(poles)}, not {focus!r:.60}.")
    return keys.index(label_key(focus))


def label_questions(wordings: list[list[str]]) -> list[Feature]:
    """Features that ask a reader for the label itself. None unless every label is in words."""
    if len(wordings) > FEW_LABELS or not all(wordings):
        return []
    return [
        Feature(name=f"label_{number}", description=f"This text is {words[0].rstrip('.')}.")
        for number, words in enumerate(wordings)
    ]


def hints_about(data: Dataset, languages: Languages) -> Iterator[str]:
    if fields := fields_in(data.texts):
        yield (
            f"Each text has the fields: {', '.join(fields)}. A feature may be about one of them, "
            f'as in "The {fields[0]} ...", or relate two.'
        )
    elif 2 * sum(map(has_parts, data.texts)) >= len(data):
        yield "Each text is a conversation. Say who does what: the user, the assistant or another."
    if not languages.are_english:
        yield f"The texts are in {name_of(languages.texts)}. Write in {name_of(languages.task)}."


def summarise_data(task: str, train: Dataset) -> str:
    short, long = np.percentile([len(text.split()) for text in train.texts], [10, 90])
    spread = train.target.summarise(train.targets)
    return f"{task}\n{len(train)} texts, most of {short:.0f} to {long:.0f} words: {spread}."


def _by_key(label_descriptions: Mapping[Any, str] | None) -> dict[str, str]:
    return {label_key(label): text for label, text in (label_descriptions or {}).items()}
