"""Labels that say which of two texts is preferred.

A pair is two rows, one for each text. A row stands for the pair with its own text second, so `y`
is 1 for the preferred text, and both orders of every pair are fitted and scored.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy import ndarray

from featopt.errors import InputError
from featopt.targets.classes import Classes
from featopt.targets.labels import Label, label_key, name_some, tidy

_SIDES: tuple[list[Label], ...] = (
    ["first", "second"], [0, 1], [1, 2], ["a", "b"], ["left", "right"], ["model_a", "model_b"],
)  # fmt: skip
_TEXTS = Classes(["rejected", "preferred"])


class Preference(Classes):
    """`classes` are the labels that name the first text and the second."""

    kind, metric, is_paired = "preference", "accuracy", True

    @classmethod
    def of(cls, labels: Sequence[Any], notes: list[str]) -> Self:
        spellings = {label_key(label): tidy(label) for label in labels}
        fitting = [x for x in _SIDES if set(spellings) <= set(map(label_key, x))]
        if len(fitting) != 1:
            raise InputError(
                f"A preference needs labels that name the first text or the second, but these are "
                f"{name_some(sorted(spellings))}. Give the two as `label_order`, the first text's "
                "first. Leave the label of a tie empty."
            )
        first, second = (spellings.get(label_key(side), side) for side in fitting[0])
        notes.append(f"The label {first!r} prefers the first text, and {second!r} the second.")
        return cls([first, second])

    @classmethod
    def in_order(cls, labels: Sequence[Any], order: Sequence[Any], notes: list[str]) -> Self:
        keys = list(map(label_key, order))
        spellings = {label_key(label): tidy(label) for label in (*order, *labels)}
        if len(keys) != 2 or len(spellings) != 2 or keys[0] == keys[1]:
            raise InputError(
                "For a preference, `label_order` is the label of the first text and that of the "
                f"second, and no row has another. Together they are {name_some(sorted(spellings))}."
            )
        return cls([spellings[key] for key in keys])

    def fit(
        self, inputs: Any, y: ndarray, strength: float = 1.0, sample_weight: ndarray | None = None
    ) -> tuple[ndarray, ndarray]:
        """An intercept would favour one side."""
        return super().fit(inputs, y, strength, sample_weight)[0], np.zeros(2)

    def score(self, y: ndarray, outputs: ndarray, sample_weight: ndarray | None = None) -> float:
        """A tie is right in one order of the two, so it counts half."""
        return float(np.average(self.predict(outputs) == y, weights=sample_weight))

    def from_poles(self, beliefs: ndarray, y: ndarray) -> ndarray:
        own = super().from_poles(beliefs, y)
        return (1 + own - own[np.arange(len(own)) ^ 1]) / 2

    # In words, a row is one text, whichever side it came on.

    @property
    def poles(self) -> list[Label]:
        return _TEXTS.classes

    @property
    def output_names(self) -> list[Label]:
        return _TEXTS.classes

    def for_prompts(self, y: ndarray) -> list[Label]:
        return _TEXTS.decode(y)

    def describe(self, meanings: Mapping[str, str]) -> str:
        if set(meanings) - set(self.poles):
            raise InputError(
                "For a preference, `label_descriptions` takes 'preferred' and 'rejected'."
            )
        return f"Each text was compared with one other. {_TEXTS.describe(meanings)}"

    def wordings(self, meanings: Mapping[str, str]) -> list[list[str]]:
        return [[meanings[pole]] if pole in meanings else [] for pole in map(str, self.poles)]

    def summarise(self, y: ndarray) -> str:
        return _TEXTS.summarise(y)

    def output_in_words(self, output: int, wordings: list[list[str]]) -> str:
        return _TEXTS.output_in_words(output, [])
