"""Labels that name one of several classes. `y` is the class's number."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy import ndarray
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression

from featopt.errors import InputError
from featopt.runtime.percent import percent
from featopt.targets.base import Target
from featopt.targets.labels import MAX_NUMERIC_CLASSES, MIN_PER_CLASS, Label, label_key, tidy

MAX_CLASSES = 2000

_MAX_NAMED = 30
_AMOUNT = re.compile(r"\D{0,4}\d[\d.,:/\s'-]*\D{0,10}")
NEVER = -50.0  # the logit of a class that the training rows lack


class Classes(Target):
    kind, metric, is_ordered = "classification", "macro_f1", False
    directions = ("less often", "more often")

    @classmethod
    def of(cls, labels: Sequence[Any], notes: list[str]) -> Self:
        has_words = any(isinstance(label, str) for label in labels)
        classes = _usual_spellings(labels, notes) if has_words else sorted(map(tidy, set(labels)))
        if len(classes) > MAX_CLASSES:
            raise InputError(
                f"There are {len(classes):,} different labels, and the limit is {MAX_CLASSES:,} "
                "classes. Is this the right column? For a score, pass numbers."
            )
        amounts = [x for x in classes if isinstance(x, str) and _AMOUNT.fullmatch(x)]
        if len(amounts) > max(MAX_NUMERIC_CLASSES, 0.8 * len(classes)):
            notes.append(
                f"Labels such as {amounts[0]!r} are text, so they make {len(classes)} classes with "
                "no order. For a score, write them as plain numbers."
            )
        return cls(classes)

    def encode(self, labels: Sequence[Any]) -> ndarray:
        numbers = {label_key(label): number for number, label in enumerate(self.classes)}
        y = np.array([numbers.get(label_key(label), -1) for label in labels], dtype=int)
        if (y < 0).any():
            unknown = labels[int(y.argmin())]
            raise InputError(f"The label {unknown!r:.60} is not among the training rows' labels.")
        return y

    def decode(self, y: ndarray) -> list[Label]:
        return [self.classes[number] for number in y]

    def strata(self, y: ndarray) -> ndarray:
        return y

    def counts(self, y: ndarray) -> ndarray:
        return np.bincount(y, minlength=len(self.classes))

    def check_learnable(self, y: ndarray) -> None:
        if np.sum(self.counts(y) >= MIN_PER_CLASS) < 2:
            raise InputError(
                f"At least two classes need {MIN_PER_CLASS} rows or more. These {len(y)} rows "
                f"have {len(self.classes)} different labels, such as {self.classes[0]!r:.60}."
            )

    def fit(
        self, inputs: Any, y: ndarray, strength: float = 1.0, sample_weight: ndarray | None = None
    ) -> tuple[ndarray, ndarray]:
        """Classes weigh the same."""
        present, count = np.unique(y), len(self.classes)
        weights, intercepts = np.zeros((count, inputs.shape[1])), np.full(count, NEVER)
        intercepts[present] = 0
        if len(present) > 1:
            fitted = LogisticRegression(C=strength, max_iter=1000)
            fitted.fit(inputs, y, evened(y, sample_weight))
            # scikit-learn gives two classes one row; half to each gives the same probabilities.
            share = np.array([-0.5, 0.5]) if len(present) == 2 else np.ones(len(present))
            weights[present] = share[:, None] * fitted.coef_
            intercepts[present] = share * fitted.intercept_
        return weights, intercepts

    @staticmethod
    def link(sums: ndarray) -> ndarray:
        return softmax(sums, axis=1)

    @staticmethod
    def relative(sums: ndarray) -> ndarray:
        """Each class's less the mean of the others: with two classes, the change in log-odds."""
        count = sums.shape[-1]
        return (sums - sums.mean(axis=-1, keepdims=True)) * count / (count - 1)

    def ideal_outputs(self, y: ndarray) -> ndarray:
        return np.eye(len(self.classes))[y]

    def predict(self, outputs: ndarray) -> ndarray:
        return outputs.argmax(axis=1)

    def score(self, y: ndarray, outputs: ndarray, sample_weight: ndarray | None = None) -> float:
        # By hand, since resampling calls this thousands of times.
        predicted, count = self.predict(outputs), len(self.classes)
        weights = np.ones(len(y)) if sample_weight is None else sample_weight
        hits = np.bincount(y, weights * (y == predicted), count)
        mentions = np.bincount(y, weights, count) + np.bincount(predicted, weights, count)
        return float(np.mean(2 * hits[mentions > 0] / mentions[mentions > 0]))

    def for_scorer(self, y: ndarray, outputs: ndarray) -> tuple[Any, ndarray, ndarray]:
        labels = np.array(self.classes)  # scikit-learn expects its own order, with capitals first
        return _StoredClassifier(np.sort(labels)), outputs[:, np.argsort(labels)], labels[y]

    def from_poles(self, beliefs: ndarray, y: ndarray) -> ndarray:
        return beliefs / beliefs.sum(axis=1, keepdims=True)

    def contrasts(self, y: ndarray) -> Iterator[tuple[ndarray, ndarray, str, str]]:
        # Of two classes, each is the other's rest.
        for own in [1] if len(self.classes) == 2 else np.argsort(-self.counts(y), kind="stable"):
            words = f"labelled {self.classes[own]}"
            yield y == own, y != own, words, f"not {words}"

    @property
    def poles(self) -> list[Label]:
        return self.classes

    def describe(self, meanings: Mapping[str, str]) -> str:
        if unknown := set(meanings) - set(map(label_key, self.classes)):
            raise InputError(
                f"`label_descriptions` names {min(unknown)!r}, which no row has as label."
            )
        names = [
            f"{x} ({meanings[label_key(x)]})" if label_key(x) in meanings else str(x)
            for x in self.classes[:_MAX_NAMED]
        ]
        if unnamed := len(self.classes) - len(names):
            names.append(f"and {unnamed} more")
        return f"Labels: {', '.join(names)}."

    def wordings(self, meanings: Mapping[str, str]) -> list[list[str]]:
        given = ((meanings.get(label_key(label)), label) for label in self.classes)
        return [[str(x).replace("_", " ") for x in both if _is_words(x)] for both in given]

    def summarise(self, y: ndarray) -> str:
        shares = self.counts(y) / len(y)
        largest = np.argsort(-shares, kind="stable")[:_MAX_NAMED]
        return ", ".join(f"{shares[at]:.0%} {self.classes[at]}" for at in largest)

    def output_in_words(self, output: int, wordings: list[list[str]]) -> str:
        name = str(self.classes[output])
        given = wordings[output][0] if wordings and wordings[output] else name
        return name if given == name.replace("_", " ") else given

    def prediction_in_words(self, decided: ndarray, outputs: ndarray) -> str:
        return f"{self.classes[decided.argmax()]} ({percent(outputs[decided.argmax()])})"

    def mean_in_words(self, output_words: str) -> str:
        return output_words


class _StoredClassifier(ClassifierMixin, BaseEstimator):
    """A scorer wants an estimator and its inputs. This one hands outputs back as they come."""

    def __init__(self, labels: ndarray) -> None:
        self.labels = self.classes_ = labels

    def predict(self, outputs: ndarray) -> ndarray:
        return self.classes_[outputs.argmax(axis=1)]

    def predict_proba(self, outputs: ndarray) -> ndarray:
        return outputs


def evened(y: ndarray, sample_weight: ndarray | None) -> ndarray:
    """Row weights with a mean of 1, by which the classes weigh the same."""
    weights = np.ones(len(y)) if sample_weight is None else sample_weight
    totals = np.bincount(y, weights)
    return weights * len(y) / (np.count_nonzero(totals) * totals[y])


def _usual_spellings(labels: Sequence[Any], notes: list[str]) -> list[Label]:
    """Those that differ in case or spaces are one."""
    spellings: dict[str, str] = {}
    counts = Counter(" ".join(str(tidy(label)).split()) for label in labels)
    for spelling in sorted(counts, key=lambda spelling: (-counts[spelling], spelling)):
        if (usual := spellings.setdefault(label_key(spelling), spelling)) != spelling:
            notes.append(f"The label {spelling!r} is taken as {usual!r} ({counts[spelling]} rows).")
    return [spellings[key] for key in sorted(spellings)]


def _is_words(label: Any) -> bool:
    plain = {"yes", "no", "true", "false"}
    return isinstance(label, str) and label.casefold() not in plain and any(map(str.isalpha, label))
