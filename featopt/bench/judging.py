"""The one way in which every cell's predictions and features are judged."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import dspy
import numpy as np
import pandas as pd
from sklearn.metrics import precision_recall_fscore_support, roc_auc_score

from featopt.bench.record import JudgedFeature
from featopt.bench.rows import Task
from featopt.data.task import FEW_LABELS, label_wordings
from featopt.engines.helper_models import open_helper
from featopt.errors import BadReplyError
from featopt.evaluation.association import correlations
from featopt.evaluation.holdout import Holdout
from featopt.evaluation.metrics import choose_metric
from featopt.evaluation.residual import Outcomes, outcomes
from featopt.evaluation.scoring import Scorer
from featopt.features.built_in import is_built_in
from featopt.features.feature import Feature
from featopt.modules import InterpretabilityScorer
from featopt.modules.interpretability import Rating
from featopt.modules.role import Role
from featopt.search.pooled.leak_gate import LeakGate, cached_judge, is_theme, restate_labels
from featopt.search.wording import quotes

_REASONING_CHARS = 300
_MOST_RATED = 12  # spread over a longer list, whose ratings would not fit one reply
_SHORTEST_PRIVATE_ROW = 3  # words
_FOLLOWS_LABEL = 0.4  # Pearson's r


def score(
    task: Task, outputs: np.ndarray, has_probabilities: bool
) -> tuple[Holdout, dict[str, float]]:
    targets, target = task.test.targets, task.test.target
    scored = Scorer(task.test, choose_metric(None, target)).holdout(outputs, {})
    figures = {"score": scored.score}
    if not target.is_ordered:
        precision, recall, _, _ = precision_recall_fscore_support(
            targets, outputs.argmax(axis=1), average="macro", zero_division=0
        )
        figures |= {"precision": precision, "recall": recall}
        if len(present := np.unique(targets)) > 1 and has_probabilities:
            figures["auroc"] = fmean(roc_auc_score(targets == x, outputs[:, x]) for x in present)
    else:
        error = float(np.abs(outputs - targets).mean())
        figures |= {"mae": error, "scaled_mae": error / np.ptp(np.r_[task.train.targets, targets])}
    return scored, figures


def judge_features(
    task: Task, features: list[Feature], values: pd.DataFrame, lm: dspy.BaseLM, notes: list[str]
) -> dict[str, Any]:
    """The fields of an Outcome: which features restate the label, and their mean rating.
    The `values` are of the test rows."""
    role, interpretability = Role(lm), None

    def rate(asked: Sequence[Feature]) -> dict[str, Rating]:
        with role.active():
            return InterpretabilityScorer(_REASONING_CHARS)(task.described, asked).ratings

    try:
        rated = features[:: math.ceil(len(features) / _MOST_RATED) or 1]
        interpretability = fmean(each.quality for each in rate(rated).values())
    except BadReplyError as error:
        notes.append(f"The features could not be rated. {error}")
    wordings, judge = label_wordings(task.train, task.meanings), open_helper("judge", None, notes)
    if judge:
        restated = restate_labels(role, task.question, wordings)
        embed = open_helper("embedder", None, notes) if len(wordings) > FEW_LABELS else None
        gate = LeakGate(task.question, wordings, cached_judge(judge), None, restated, embed)
    else:
        gate = LeakGate(task.question, wordings, None, rate)
    labels, yes_or_no = outcomes(task.test), (x for x in features if x.type == "bool")
    themes = [x for x in yes_or_no if is_theme(values[x.columns].to_numpy(), labels)]
    asked = [each for each in features if not each.code and each not in themes]
    try:
        gate.examine(asked)
        is_checked = not gate.scorer_was_ignored
    except BadReplyError:
        is_checked = False
    if not is_checked:
        notes.append("The judge could not tell leaks, so only the labels' own words were sought.")
    leaks = {x.name: _leak(gate, x, values[x.columns].to_numpy(), labels) for x in asked}
    return {
        "features": [listed(x, task, leaks.get(x.name)) for x in features],
        "leaks_were_checked": is_checked,
        "interpretability": interpretability,
    }


def _leak(gate: LeakGate, feature: Feature, values: np.ndarray, labels: Outcomes) -> str | None:
    # The JSON reader is also shown the name, which can leak where the definition does not.
    by_name = Feature(name=feature.name, description=feature.name.replace("_", " "))
    # By its words alone, a model takes "mentions the location" for a review's stars.
    follows_label = np.abs(correlations(values, labels.columns)).max() >= _FOLLOWS_LABEL
    suspects = (x for x in (feature, by_name) if follows_label or gate.label_named(x))
    return next(filter(None, map(gate.fault, suspects)), None)


def without_rows(feature: Feature, task: Task) -> str:
    """Its definition, as a cell may store it."""
    words = feature.description
    if not is_built_in(feature.code) and quotes([words], task.train.texts, _SHORTEST_PRIVATE_ROW):
        return "(quotes a training text)"
    return words


def listed(feature: Feature, task: Task, leak: str | None = None) -> JudgedFeature:
    words = without_rows(feature, task)
    return JudgedFeature(name=feature.name, description=words, leak=leak)
