"""Puts a finished model to the test: the holdout, beside the baselines."""

import numpy as np
import pandas as pd

from featopt import progress
from featopt.budget import Stop, current_meter
from featopt.data.dataset import Dataset
from featopt.data.splits import folds
from featopt.evaluation.association import correlations, label_columns, ranks
from featopt.evaluation.baselines import length_outputs, tfidf_vectors, tuned_outputs
from featopt.evaluation.holdout import Holdout, HoldoutRows
from featopt.evaluation.linear import LinearModel
from featopt.evaluation.metrics import Metric
from featopt.hybrid import Hybrid
from featopt.search.base import Problem
from featopt.store.rows import Rows

_MOST_ROWS_EMBEDDED = 20_000


def score_holdout(
    rows: Rows,
    fit_values: pd.DataFrame,
    model: LinearModel,
    hybrid: Hybrid | None,
    metric: Metric,
    seed: int,
) -> Holdout | None:
    if (holdout := rows.holdout) is None:
        return None
    progress.show_activity("scoring the holdout")
    values, n_classes = rows.holdout_values.to_numpy(), len(holdout.classes)

    # The training rows say which class a column is tested against, so the test is not chosen
    # to pass.
    trained = correlations(ranks(fit_values.to_numpy()), label_columns(rows.fit.targets, n_classes))
    sides = (np.abs(trained) if n_classes > 2 else trained).argmax(axis=1)
    resampled = HoldoutRows(holdout.targets, holdout.units, seed)
    return resampled.score(
        metric,
        model.outputs(values),
        rows.baselines,
        resampled.associations(
            list(fit_values.columns),
            [str(holdout.classes[side]) if n_classes else "score" for side in sides],
            ranks(values),
            label_columns(holdout.targets, n_classes)[:, sides],
        ),
        hybrid.outputs(values, holdout.texts) if hybrid else None,
    )


def baseline_outputs(problem: Problem, train: Dataset, holdout: Dataset) -> dict[str, np.ndarray]:
    progress.show_activity("fitting the baselines")
    n_classes = len(train.classes)

    def tuned(rows: Dataset, known: np.ndarray, unseen: np.ndarray) -> np.ndarray:
        return tuned_outputs(known, rows.targets, n_classes, unseen, problem.metric, folds(rows))

    found = {
        "length": length_outputs(train.texts, train.targets, n_classes, holdout.texts),
        "tfidf": tuned(train, *tfidf_vectors(train.texts, holdout.texts)),
    }
    if (embed := problem.embed) and current_meter().seconds_left <= 0:
        problem.notes.append("The budget left no room for the embeddings baseline.")
    elif embed:
        if len(train) > _MOST_ROWS_EMBEDDED:
            problem.notes.append(f"The embeddings baseline uses {_MOST_ROWS_EMBEDDED:,} rows.")
            order = np.random.default_rng(problem.seed).permutation(len(train))
            train = train.take(order[:_MOST_ROWS_EMBEDDED])
        found["embeddings"] = tuned(train, embed(train.texts), embed(holdout.texts))
    if problem.label_features and problem.values.reader.record.is_soft:
        try:
            title = "Asking for the label"
            asked = problem.values.table(holdout.texts, problem.label_features, title)
        except Stop:
            problem.notes.append("The budget left no room for the ask_label baseline.")
            return found
        chances = np.nan_to_num(asked.to_numpy()) + 1e-12
        shares = chances / chances.sum(axis=1, keepdims=True)
        found["ask_label"] = shares if n_classes else np.quantile(train.targets, shares[:, -1])
    return found
