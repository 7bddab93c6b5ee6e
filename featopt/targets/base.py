"""What a kind of label must say about itself. Other code asks at most whether it is ordered."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, Protocol, Self

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike

from featopt.targets.labels import Label


class Target(Protocol):
    """`y` is the encoded labels, a row each. `outputs` are a model's predictions of them."""

    kind: ClassVar[str]  # what users pass, and results store
    metric: ClassVar[str]  # the default's name
    is_ordered: ClassVar[bool]  # whether `y` lies on a scale, as against naming categories
    is_paired: ClassVar[bool] = False  # whether a text's label is relative to one other text's
    is_multilabel: ClassVar[bool] = False  # whether each output is a yes or no of its own
    directions: ClassVar[tuple[str, str]]  # the words before a label that falls, and one that rises

    classes: list[Label]  # all that a result stores of its target

    def __init__(self, classes: list[Label]) -> None:
        self.classes = classes

    @classmethod
    def of(cls, labels: Sequence[Any], notes: list[str]) -> Self: ...
    def encode(self, labels: Sequence[Any]) -> ndarray: ...
    def decode(self, y: ndarray) -> list[Label]: ...

    # Splitting

    def strata(self, y: ndarray) -> ndarray:
        """A small whole number for each row. Every split takes its share of each."""

    @property
    def is_drawn_evenly(self) -> bool:
        """Rare classes are favoured, so that a few rows say something of each. Rare scores are
        not: that would shift every prediction."""
        return not (self.is_ordered or self.is_multilabel)

    @property
    def is_two_sided(self) -> bool:
        """Whether its outputs are two that mirror each other."""
        return len(self.classes) == 2 and not self.is_multilabel

    def counts(self, y: ndarray) -> ndarray:
        """The rows of each class."""
        return np.zeros(0, dtype=int)

    def rarer_than(self, count: int, y: ndarray) -> list[Label]:
        return [self.classes[at] for at in np.flatnonzero(self.counts(y) < count)]

    def check_learnable(self, y: ndarray) -> None:
        """Raise an InputError if no model could be fitted. Most labels need only to vary."""
        return

    # Fitting

    def fit(
        self, inputs: Any, y: ndarray, strength: float = 1.0, sample_weight: ndarray | None = None
    ) -> tuple[ndarray, ndarray]:
        """A row of weights and an intercept for each output. `strength` is the inverse penalty."""

    @staticmethod
    def link(sums: ndarray) -> ndarray:
        """From the linear model's sums to its outputs."""

    @staticmethod
    def relative(sums: ndarray) -> ndarray:
        """Parts of those sums, with the outputs last, in log-odds or points."""
        return sums

    @staticmethod
    def prior_sums(priors: ArrayLike) -> ndarray:
        """What to add to the sums of a model that takes all classes as equally common, for data
        in which they have these shares."""
        return np.log(np.maximum(priors, 1e-300))

    @classmethod
    def with_priors(cls, outputs: ndarray, priors: ArrayLike) -> ndarray:
        """The same, done to its outputs. With no priors, they stay as they are."""
        if not np.size(priors):
            return outputs
        return cls.link(cls.prior_sums(outputs) + cls.prior_sums(priors))

    def standardised(self, y: ndarray) -> tuple[ndarray, float, float]:
        """`y` such that one learning rate suits it, with the centre and spread that undo that."""
        return y, 0.0, 1.0

    def ideal_outputs(self, y: ndarray) -> ndarray: ...
    def predict(self, outputs: ndarray) -> ndarray:
        """As `y`."""

    # Scoring

    def score(self, y: ndarray, outputs: ndarray, sample_weight: ndarray | None = None) -> float:
        """By the default metric. Higher is better."""

    def for_scorer(self, y: ndarray, outputs: ndarray) -> tuple[Any, ndarray, ndarray]:
        """The arguments with which a scikit-learn scorer scores these outputs."""

    def made_up(self) -> ndarray:
        """A few rows of `y`, to try a scorer on."""
        return np.arange(len(self.classes) or 3).repeat(2)

    def from_poles(self, beliefs: ndarray, y: ndarray) -> ndarray:
        """The outputs that a reader's belief in each pole stands for."""

    # Contrasts

    def contrasts(self, y: ndarray) -> Iterator[tuple[ndarray, ndarray, str, str]]:
        """Masks of rows to show a model side by side, and each one's words."""

    # Wording

    @property
    def poles(self) -> list[Label]:
        """What `label_descriptions` can describe."""

    @property
    def output_names(self) -> list[Label]:
        return self.classes

    def for_prompts(self, y: ndarray) -> list[Label]:
        return self.decode(y)

    def describe(self, meanings: Mapping[str, str]) -> str:
        """The labels, for a prompt. `meanings` go by `label_key`."""

    def wordings(self, meanings: Mapping[str, str]) -> list[list[str]]:
        """For each pole, its description and its name, if they are words."""

    def summarise(self, y: ndarray) -> str: ...
    def output_in_words(self, output: int, wordings: list[list[str]]) -> str: ...
    def prediction_in_words(self, decided: ndarray, outputs: ndarray) -> str:
        """Of one row, from its outputs under the model's priors and under the data's."""

    def mean_in_words(self, output_words: str) -> str:
        """What a mean of ideal outputs is called."""
