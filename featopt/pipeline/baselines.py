"""Puts a finished model to the test: the holdout, beside the baselines."""

import numpy as np
import pandas as pd

from featopt.data.covariates import CONTROLS, IS_DOMINANT
from featopt.data.dataset import Dataset
from featopt.data.sampling import in_class_shares, weighted
from featopt.engines.helper_models import Embedder
from featopt.evaluation.baselines import (
    constant_outputs,
    controls_outputs,
    length_outputs,
    tfidf_vectors,
    tuned_outputs,
)
from featopt.evaluation.confirmation import associations_of
from featopt.evaluation.holdout import MAJORITY, MEAN, PLACEBO, Holdout
from featopt.evaluation.linear import LinearModel, fit_on
from featopt.evaluation.metrics import Metric
from featopt.evaluation.resampling import Resamples
from featopt.evaluation.scoring import Scorer
from featopt.features.encoding import apply_cuts
from featopt.features.feature import Feature
from featopt.features.placebos import placebos
from featopt.fitted.hybrid import Hybrid
from featopt.fitted.rows import Rows
from featopt.readers.assisted import AssistedSource, learn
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
    values: pd.DataFrame,
    outputs: np.ndarray,
    model: LinearModel,
    hybrid: Hybrid | None,
    metric: Metric,
    seed: int,
) -> Holdout:
    """`values` are the holdout's, and `outputs` those that its columns are tested against."""
    assert rows.holdout is not None
    progress.show_activity("scoring the holdout")
    held, numbers, is_scored = weighted(rows.holdout), values.to_numpy(), rows.is_scored
    scored, own = held.where(is_scored), numbers[is_scored]
    holdout = Scorer(scored, metric, seed).holdout(
        model.decided_on(own, scored),
        {name: each[is_scored] for name, each in rows.baselines.items()},
        hybrid.record.model.decided(hybrid.outputs(own, scored.texts)) if hybrid else None,
    )
    tested = held.where(is_new := ~held.flags(IS_DOMINANT))
    found = associations_of(list(values), numbers[is_new], outputs, tested, Resamples(tested, seed))
    return holdout.model_copy(update={"associations": found})


def placebo_rows(n_fitted: int) -> int:
    """A reader that leaks shows it on few rows, and each costs as much as one of the model's."""
    return min(n_fitted, max(_MIN_PLACEBO_ROWS, n_fitted // 4))


def placebo_outputs(
    calibration: Calibration,
    features: list[Feature],
    rows: Rows,
    shares: list[float],
    metric: Metric,
    embed: Embedder | None,
) -> np.ndarray:
    """The holdout's predictions from off-topic statements, read and fitted as features are: with
    surrogates, if there is an embedder for them."""
    assert rows.holdout is not None
    source, title = calibration.source, "Reading placebos"
    # With the controls, it would beat chance without any leak.
    fit = rows.fit.take_whole(range(placebo_rows(len(rows.fit)))).without(CONTROLS)
    fit = in_class_shares(fit, shares)
    n_read = sum(not each.code for each in features)
    statements = placebos(max(n_read, 2), rows.fit.texts)  # two, for both moods
    raw = source.table(fit.texts, statements, title)
    cuts = calibration.cuts(statements, fit.texts, raw)
    # One that never varied has no weight, and need not be read again.
    varied = [x for x in statements if apply_cuts([x], raw, cuts)[x.name].nunique() > 1]
    asked = statements if varied and source.reader.joint else varied
    held = source.table(rows.holdout.texts, asked, title).reindex(columns=raw.columns)
    if embed and varied:
        surrogates, _ = learn(varied, fit.texts, raw, cuts, source, embed, with_drafts=False)
        scored = AssistedSource(source, surrogates, cuts, lambda: embed).with_scores
        raw, held = scored(fit.texts, varied, raw), scored(rows.holdout.texts, varied, held)
    values = apply_cuts(statements, raw, cuts).to_numpy()
    model = fit_on(values, fit).serving(metric, values, fit)
    return model.decided_on(apply_cuts(statements, held, cuts).to_numpy(), rows.holdout)


def baseline_outputs(
    problem: Problem,
    train: Dataset,
    rows: Rows,
    features: list[Feature],
    for_surrogates: Embedder | None,
) -> dict[str, np.ndarray]:
    progress.show_activity("fitting the baselines")
    holdout, found, metric = rows.holdout, {}, problem.evaluator.metric
    assert holdout is not None
    shares, target = problem.spec.class_shares, holdout.target
    # A constant has no correlation with anything, and favours neither text of a pair.
    if not target.is_paired and metric.name != "spearman":
        found[MAJORITY if target.classes else MEAN] = constant_outputs(shares, train, holdout)
    try:
        found[PLACEBO] = placebo_outputs(
            problem.evaluator.calibration, features, rows, shares, metric, for_surrogates
        )
    except Stop:
        problem.notes.append("The budget left no room for the placebo baseline.")
    if train.controls.size:
        found[CONTROLS] = controls_outputs(train, holdout, metric)
    found["length"] = length_outputs(train, holdout, metric)
    found["tfidf"] = tuned_outputs(
        train, holdout, *tfidf_vectors(train.texts, holdout.texts), metric
    )
    if (embed := problem.embed) and current_meter().seconds_left <= 0:
        problem.notes.append("The budget left no room for the embeddings baseline.")
    elif embed:
        if len(train) > _MAX_ROWS_EMBEDDED:
            problem.notes.append(f"The embeddings baseline uses {_MAX_ROWS_EMBEDDED:,} rows.")
            train = train.shuffled(problem.seed).take(range(_MAX_ROWS_EMBEDDED))
        found["embeddings"] = tuned_outputs(
            train, holdout, embed(train.texts), embed(holdout.texts), metric
        )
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
    beliefs = np.nan_to_num(asked.to_numpy()) + 1e-12
    return {ASK_LABEL: train.target.from_poles(beliefs, train.targets)}
