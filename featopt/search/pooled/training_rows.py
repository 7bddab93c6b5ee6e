"""The rows that the pooled search judges candidates on: those it mines, and then the others."""

import numpy as np

from featopt.data.dataset import Dataset
from featopt.evaluation.residual import outcomes
from featopt.search.base import Problem
from featopt.search.pooled.passages import Passages


class TrainingRows:
    def __init__(self, problem: Problem) -> None:
        propose, final = problem.propose, problem.final
        unmined = final.take(np.flatnonzero(~np.isin(final.rows, propose.rows)))
        self.data, self.n_mined = propose.joined(unmined), len(propose)
        self.labels = outcomes(self.data)
        self.passages = Passages(self.data.texts, problem.embed)
        self._place_of = {row: place for place, row in enumerate(self.data.rows)}

    def places(self, part: Dataset) -> np.ndarray:
        return np.array([self._place_of[row] for row in part.rows], dtype=int)
