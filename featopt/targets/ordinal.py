"""Classes that have an order, such as those from "strongly disagree" to "strongly agree"."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy import ndarray
from scipy.optimize import minimize
from scipy.special import log_softmax

from featopt.errors import InputError
from featopt.targets.classes import NEVER, Classes, evened
from featopt.targets.labels import label_key, name_some


class Ordinal(Classes):
    """`classes` run from the lowest to the highest."""

    kind = "ordinal"

    @classmethod
    def of(cls, labels: Sequence[Any], notes: list[str]) -> Self:
        if any(isinstance(label, str) for label in labels):
            raise InputError("Words have no order of their own. Give one as `label_order`.")
        return super().of(labels, notes)

    @classmethod
    def in_order(cls, labels: Sequence[Any], order: Sequence[Any], notes: list[str]) -> Self:
        places = {label_key(label): place for place, label in enumerate(order)}
        if len(places) < len(order):
            raise InputError("`label_order` names a label twice.")
        classes = Classes.of(labels, notes).classes
        if absent := [label for label in classes if label_key(label) not in places]:
            raise InputError(f"`label_order` must name every label, but lacks {name_some(absent)}.")
        return cls(sorted(classes, key=lambda label: places[label_key(label)]))

    def fit(
        self, inputs: Any, y: ndarray, strength: float = 1.0, sample_weight: ndarray | None = None
    ) -> tuple[ndarray, ndarray]:
        """Adjacent-category logits: a column has one weight, for each step up the order."""
        counts, width = self.counts(y), inputs.shape[1]
        steps = np.linspace(-0.5, 0.5, len(counts)) * (len(counts) - 1)
        absent, truth = np.where(counts, 0, NEVER), self.ideal_outputs(y)
        shares = evened(y, sample_weight)[:, None]

        def loss(parameters: ndarray) -> tuple[float, ndarray]:
            slopes, intercepts = parameters[:width], parameters[width:]
            logs = log_softmax(np.outer(inputs @ slopes, steps) + intercepts + absent, axis=1)
            residuals = shares * (np.exp(logs) - truth)
            gradient = inputs.T @ (residuals @ steps) + slopes / strength
            value = slopes @ slopes / (2 * strength) - np.sum(shares * truth * logs)
            return value, np.concatenate([gradient, residuals.sum(axis=0)])

        best = minimize(loss, np.zeros(width + len(counts)), jac=True, method="L-BFGS-B").x
        return np.outer(steps, best[:width]), best[width:] + absent

    def contrasts(self, y: ndarray) -> Iterator[tuple[ndarray, ndarray, str, str]]:
        """The steps that part the rows most evenly come first."""
        for step in sorted(np.unique(y)[1:], key=lambda step: abs(np.mean(y >= step) - 0.5)):
            high, low = self.classes[step], self.classes[step - 1]
            yield y >= step, y < step, f"labelled {high} or higher", f"labelled {low} or lower"

    def describe(self, meanings: Mapping[str, str]) -> str:
        return super().describe(meanings).replace("Labels:", "Labels, from lowest to highest:", 1)
