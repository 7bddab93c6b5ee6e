"""Puts a finished model to the test: the holdout, beside the baselines."""

import numpy as np
import pandas as pd

from featopt.data.dataset import Dataset
from featopt.evaluation.association import correlations, label_columns, ranks
from featopt.evaluation.baselines import length_outputs, tfidf_vectors, tuned_outputs
from featopt.evaluation.holdout import PLACEBO, Holdout, HoldoutRows
from featopt.evaluation.linear import LinearModel, fit_linear
from featopt.evaluation.metrics import Metric
from featopt.features.encoding import apply_cuts
from featopt.features.feature import Feature
from featopt.features.placebos import placebos
from featopt.fitted.hybrid import Hybrid
from featopt.fitted.rows import Rows
from featopt.readers.calibration import Calibration
from featopt.readers.value_source import ValueSource
from featopt.runtime import progress
from featopt.runtime.budget import Stop, current_meter
from featopt.search.base import Problem

ASK_LABEL = "ask_label"

_MAX_ROWS_EMBEDDED = 20_000
_MIN_PLACEBO_ROWS = 96


def score_holdout(
    rows: Rows,
    fit_values: pd.DataFrame,
    values: np.ndarray,
    model: LinearModel,
    hybrid: Hybrid | None,
    metric: Metric,
    seed: int,
) -> Holdout:
    """`values` are the holdout's."""
    holdout = rows.holdout
    assert holdout is not None
    progress.show_activity("scoring the holdout")

    # The training rows say which class a column is tested against, so the test is not chosen
    # to pass.
    trained = correlations(ranks(fit_values.to_numpy()), label_columns(rows.fit))
    sides = (np.abs(trained) if trained.shape[1] > 2 else trained).argmax(axis=1)
    resampled = HoldoutRows(holdout.targets, holdout.group_ids, seed)
    return resampled.score(
        metric,
        model.outputs(values),
        rows.baselines,
        resampled.associations(
            list(fit_values.columns),
            [str(holdout.target.output_names[side]) for side in sides],
            ranks(values),
            label_columns(holdout)[:, sides],
        ),
        hybrid.outputs(values, holdout.texts) if hybrid else None,
    )


def placebo_rows(n_fitted: int) -> int:
    """A reader that leaks shows it on few rows, and each costs as much as one of the model's."""
    return min(n_fitted, max(_MIN_PLACEBO_ROWS, n_fitted // 4))


def placebo_outputs(calibration: Calibration, n_features: int, rows: Rows) -> np.ndarray:
    """The holdout's predictions from off-topic statements, read and fitted as features are."""
    assert rows.holdout is not None
    source, title = calibration.source, "Reading placebos"
    fit = rows.fit.take(range(placebo_rows(len(rows.fit))))
    statements = placebos(max(n_features, 2), rows.fit.texts)  # two, for both moods
    raw = source.table(fit.texts, statements, title)
    cuts = calibration.cuts(statements, fit.texts, raw)
    values = apply_cuts(statements, raw, cuts)
    model = fit_linear(values.to_numpy(), fit.targets, fit.target)
    # One that never varied has no weight, and need not be read again.
    varied = [each for each in statements if values[each.name].nunique() > 1]
    asked = statements if varied and source.reader.joint else varied
    held = source.table(rows.holdout.texts, asked, title).reindex(columns=raw.columns)
    return model.outputs(apply_cuts(statements, held, cuts).to_numpy())


def baseline_outputs(
    problem: Problem, train: Dataset, rows: Rows, n_features: int
) -> dict[str, np.ndarray]:
    progress.show_activity("fitting the baselines")
    holdout, found, metric = rows.holdout, {}, problem.evaluator.metric
    assert holdout is not None
    try:
        found[PLACEBO] = placebo_outputs(problem.evaluator.calibration, n_features, rows)
    except Stop:
        problem.notes.append("The budget left no room for the placebo baseline.")
    found["length"] = length_outputs(train, holdout.texts)
    found["tfidf"] = tuned_outputs(train, *tfidf_vectors(train.texts, holdout.texts), metric)
    if (embed := problem.embed) and current_meter().seconds_left <= 0:
        problem.notes.append("The budget left no room for the embeddings baseline.")
    elif embed:
        if len(train) > _MAX_ROWS_EMBEDDED:
            problem.notes.append(f"The embeddings baseline uses {_MAX_ROWS_EMBEDDED:,} rows.")
            order = np.random.default_rng(problem.seed).permutation(len(train))
            train = train.take(order[:_MAX_ROWS_EMBEDDED])
        found["embeddings"] = tuned_outputs(train, embed(train.texts), embed(holdout.texts), metric)
    try:
        return found | asked_outputs(problem.values, problem.label_features, train, holdout)
    except Stop:
        problem.notes.append("The budget left no room for the ask_label baseline.")
        return found


def asked_outputs(
    source: ValueSource, questions: list[Feature], train: Dataset, holdout: Dataset
) -> dict[str, np.ndarray]:
    """The baseline of asking the reader for the label itself, if it can be asked."""
    if not (questions and source.reader.record.is_soft):
        return {}
    asked = source.draft.table(holdout.texts, questions, "Asking for the label")
    probabilities = np.nan_to_num(asked.to_numpy()) + 1e-12
    shares = probabilities / probabilities.sum(axis=1, keepdims=True)
    return {ASK_LABEL: train.target.from_poles(shares, train.targets)}
