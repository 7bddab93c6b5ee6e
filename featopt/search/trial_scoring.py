"""Scoring one feature set: Algorithm 1 of Cosma et al."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from featopt.data.dataset import Dataset
from featopt.data.splits import folds
from featopt.errors import BadReplyError
from featopt.evaluation.importance import Importance, importance_of
from featopt.evaluation.linear import fit_linear, out_of_fold
from featopt.features.feature import Feature
from featopt.modules import InterpretabilityScorer, PerformanceFeedback
from featopt.modules.role import Role
from featopt.runtime import progress
from featopt.search.evaluator import Evaluator


@dataclass(frozen=True)
class TrialScorer:
    evaluator: Evaluator
    task: str
    select: Dataset
    scorer: Role | None  # None leaves interpretability out
    reviewer: Role
    score_weight: float
    cross_validate: bool
    reasoning_chars: int

    def __call__(self, features: list[Feature], with_feedback: bool = True) -> dict[str, Any]:
        """The fields of a Trial."""
        values = self.evaluator.inputs(features, self.select.texts)
        if np.isnan(values).all():
            raise BadReplyError("The reader gave no valid reply for any text.")
        score, importance = self._measure(features, values)

        performance_feedback = ""
        if with_feedback:
            progress.show_activity("reviewing performance")
            # Advice is a help to the reflection, and no reason to lose a trial that was scored.
            with self.reviewer.active(), suppress(BadReplyError):
                performance_feedback = PerformanceFeedback(self.reasoning_chars, by_entropy=True)(
                    task=self.task,
                    metric=self.evaluator.metric.name,
                    score=score,
                    importance=importance,
                ).feedback
        if self.scorer is None:
            return {"score": score, "objective": score, "feedback": performance_feedback.strip()}

        progress.show_activity("rating interpretability")
        with self.scorer.active():
            rated = InterpretabilityScorer(self.reasoning_chars)(task=self.task, features=features)
        objective = self.score_weight * score + (1 - self.score_weight) * rated.score
        feedback = f"{rated.feedback}\n{performance_feedback}".strip() if with_feedback else ""
        scores = {"score": score, "interpretability": rated.score, "objective": objective}
        return scores | {"feedback": feedback}

    def _measure(
        self, features: list[Feature], values: np.ndarray
    ) -> tuple[float, dict[str, Importance]]:
        select = self.select
        targets, target, masks = select.targets, select.target, folds(select)
        if self.cross_validate:
            scored = np.ones(len(select), dtype=bool)
            model, outputs = fit_linear(values, targets, target), out_of_fold(values, select, masks)
        else:
            scored = masks[0]
            model = fit_linear(values[~scored], targets[~scored], target)
            outputs = model.outputs(values[scored])
        rows = select.where(scored)
        importance = importance_of(features, model, values[scored], rows)
        return self.evaluator.score(rows.targets, outputs), importance
