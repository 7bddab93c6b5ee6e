"""Puts a finished model to the test: the holdout, beside the baselines."""

import numpy as np

from featopt.data.dataset import Dataset
from featopt.data.splits import Parts, folds
from featopt.evaluation.association import correlations, label_columns, ranks
from featopt.evaluation.baselines import length_outputs, tfidf_vectors, tuned_outputs
from featopt.evaluation.holdout import Holdout, HoldoutRows
from featopt.evaluation.linear import LinearModel
from featopt.features.encoding import all_columns
from featopt.features.feature import Feature
from featopt.hybrid import Hybrid
from featopt.search.base import Problem

_MOST_ROWS_EMBEDDED = 20_000


def gather_evidence(
    problem: Problem,
    parts: Parts,
    holdout: Dataset,
    features: list[Feature],
    model: LinearModel,
    hybrid: Hybrid | None,
) -> Holdout:
    values = problem.values.table(holdout.texts, features, "Reading the holdout").to_numpy()
    n_classes = len(holdout.classes)

    # The training rows say which class a column is tested against, so the test is not chosen
    # to pass.
    fitted = problem.values.table(parts.fit.texts, features).to_numpy()
    trained = correlations(ranks(fitted), label_columns(parts.fit.targets, n_classes))
    sides = (np.abs(trained) if n_classes > 2 else trained).argmax(axis=1)
    rows = HoldoutRows(holdout.targets, holdout.units, problem.seed)
    return rows.score(
        problem.metric,
        model.outputs(values),
        _baselines(problem, parts.train, holdout),
        rows.associations(
            all_columns(features),
            [str(holdout.classes[side]) if n_classes else "score" for side in sides],
            ranks(values),
            label_columns(holdout.targets, n_classes)[:, sides],
        ),
        hybrid.outputs(values, holdout.texts) if hybrid else None,
    )


def _baselines(problem: Problem, train: Dataset, holdout: Dataset) -> dict[str, np.ndarray]:
    n_classes = len(train.classes)

    def tuned(rows: Dataset, known: np.ndarray, unseen: np.ndarray) -> np.ndarray:
        return tuned_outputs(known, rows.targets, n_classes, unseen, problem.metric, folds(rows))

    found = {
        "length": length_outputs(train.texts, train.targets, n_classes, holdout.texts),
        "tfidf": tuned(train, *tfidf_vectors(train.texts, holdout.texts)),
    }
    if embed := problem.embed:
        if len(train) > _MOST_ROWS_EMBEDDED:
            problem.notes.append(f"The embeddings baseline uses {_MOST_ROWS_EMBEDDED:,} rows.")
            order = np.random.default_rng(problem.seed).permutation(len(train))
            train = train.take(order[:_MOST_ROWS_EMBEDDED])
        found["embeddings"] = tuned(train, embed(train.texts), embed(holdout.texts))
    if problem.label_features and problem.values.reader.record.is_soft:
        asked = problem.values.table(holdout.texts, problem.label_features, "Asking for the label")
        chances = np.nan_to_num(asked.to_numpy()) + 1e-12
        shares = chances / chances.sum(axis=1, keepdims=True)
        found["ask_label"] = shares if n_classes else np.quantile(train.targets, shares[:, -1])
    return found
