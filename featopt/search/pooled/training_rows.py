"""The rows on which the pooled search mines patterns and judges candidates."""

from dataclasses import replace

import numpy as np
import pandas as pd

from featopt.data.covariates import SEGMENTS
from featopt.data.dataset import Dataset
from featopt.evaluation.residual import Outcomes, outcomes
from featopt.search.base import Problem
from featopt.search.pooled.passages import Passages


def searched_rows(problem: Problem) -> Dataset:
    """The propose rows, and then those of the final model."""
    propose, final = problem.propose, problem.final
    return propose.joined(final.where(~np.isin(final.rows, propose.rows)))


class TrainingRows:
    def __init__(self, problem: Problem) -> None:
        self.data = problem.propose
        self.labels = to_explain(self.data, problem.spec.focus)
        self.passages = Passages(self.data.texts, problem.embed)
        self._place_of = {row: place for place, row in enumerate(self.data.rows)}

    def places(self, part: Dataset) -> np.ndarray:
        return np.array([self._place_of[row] for row in part.rows], dtype=int)


def to_explain(data: Dataset, focus: int | None) -> Outcomes:
    """Segments are held equal, lest a statement be listed for telling them apart."""
    labels = outcomes(data)
    if SEGMENTS in data.covariates:
        segments = pd.get_dummies(data.covariates[SEGMENTS]).to_numpy(float)
        labels = replace(labels, controls=np.hstack([labels.controls, segments]))
    return labels if focus is None else labels.toward(focus, len(data.target.poles))
