"""Gives an older result what today's have. Its model and values stay as they are."""

from dataclasses import replace

import numpy as np
import pandas as pd

from featopt.data.covariates import DESIGN_WEIGHT, IS_SCORED, SHARE_WEIGHT
from featopt.data.dataset import Dataset
from featopt.data.sampling import in_class_shares
from featopt.evaluation.importance import contrasts_of, coverage_of
from featopt.features.encoding import apply_cuts
from featopt.fitted.record import RunRecord
from featopt.fitted.rows import Rows


def upgraded(record: RunRecord, raw: pd.DataFrame, rows: Rows | None) -> RunRecord:
    """Formats 1 to 3 stored the entropy as `coverage`, and no class shares."""
    if all(each.entropy is not None for each in record.importance.values()):
        return record
    features, model, brief = record.discovery.features, record.model, record.brief
    weights, contrasts = np.ones(len(raw)), {}
    values = apply_cuts(features, raw.loc[rows.fit.rows] if rows else raw, {}).to_numpy()
    if rows and brief:
        # Only the holdout was drawn in the data's own proportions.
        shares = rows.holdout.class_shares if rows.holdout else []
        brief = brief.model_copy(update={"class_shares": shares if all(shares) else []})
        fit = in_class_shares(rows.fit, brief.class_shares)
        weights = weights if fit.weights is None else fit.weights
        contrasts = contrasts_of(features, model, values, fit)
    coverages = coverage_of(features, model, values, weights)
    importance = {
        name: old.model_copy(update={"entropy": old.coverage, "coverage": float(coverages[name])})
        for name, old in record.importance.items()
    }
    changed = {"importance": importance, "contrasts": contrasts, "brief": brief}
    return record.model_copy(update=changed)


def upgraded_rows(rows: Rows, class_shares: list[float]) -> Rows:
    """Up to format 5, rows had no weights of their design, and only their classes can tell any."""
    if DESIGN_WEIGHT in rows.fit.covariates:
        return rows

    def with_weights(data: Dataset) -> Dataset:
        ones = np.ones(len(data))
        own, wanted = (x.weights for x in (data, in_class_shares(data, class_shares)))
        weights = ones if wanted is None else wanted / (ones if own is None else own)
        return data.having(dict.fromkeys((DESIGN_WEIGHT, SHARE_WEIGHT), weights))

    holdout = rows.holdout and rows.holdout.having({IS_SCORED: np.ones(len(rows.holdout), bool)})
    return replace(rows, fit=with_weights(rows.fit), holdout=holdout and with_weights(holdout))
