"""Gives a result of format 1 to 3 the figures of today. Its model and values stay as they are."""

import numpy as np
import pandas as pd

from featopt.evaluation.importance import contrasts_of, coverage_of
from featopt.features.encoding import apply_cuts
from featopt.fitted.record import RunRecord
from featopt.fitted.rows import Rows


def upgraded(record: RunRecord, raw: pd.DataFrame, rows: Rows | None) -> RunRecord:
    """Those formats stored the entropy as `coverage`, and no class shares."""
    if all(each.entropy is not None for each in record.importance.values()):
        return record
    features, model, brief = record.discovery.features, record.model, record.brief
    weights, contrasts = np.ones(len(raw)), {}
    values = apply_cuts(features, raw.loc[rows.fit.rows] if rows else raw, {}).to_numpy()
    if rows and brief:
        # Only the holdout was drawn in the data's own proportions.
        shares = rows.holdout.class_shares if rows.holdout else []
        brief = brief.model_copy(update={"class_shares": shares if all(shares) else []})
        weights = rows.fit.population_weights(brief.class_shares)
        contrasts = contrasts_of(features, model, values, rows.fit, brief.class_shares)
    coverages = coverage_of(features, model, values, weights)
    importance = {
        name: old.model_copy(update={"entropy": old.coverage, "coverage": float(coverages[name])})
        for name, old in record.importance.items()
    }
    changed = {"importance": importance, "contrasts": contrasts, "brief": brief}
    return record.model_copy(update=changed)
