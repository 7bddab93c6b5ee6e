"""What each candidate that is not on the list shows, and why it lost."""

from typing import Any

import numpy as np

from featopt.data.dataset import Dataset
from featopt.data.sampling import in_class_shares, weighted
from featopt.data.task import TaskSpec
from featopt.evaluation.association import strongest_outputs
from featopt.evaluation.effects import FEWEST
from featopt.features.feature import Feature
from featopt.search.base import Problem, Standing
from featopt.search.pooled.pool import Pool
from featopt.search.pooled.selection import Selector


def standings_of(
    candidates: list[Feature],
    chosen: list[Feature],
    selector: Selector,
    problem: Problem,
    pool: Pool,
) -> dict[str, Standing]:
    """On the rows of the final model, which are weighted to stand for all."""
    rows = weighted(problem.final)
    places, found = pool.rows.places(rows), {}
    otherwise = "the list is full" if len(chosen) >= pool.places else "it lost on estimated values"
    for feature in (each for each in candidates if each not in chosen):
        reason = selector.why_not(feature, chosen) or otherwise
        is_bool = feature.type == "bool"
        figures = _figures(selector.blocks[feature][places], rows, problem.spec) if is_bool else {}
        found[feature.description] = Standing(reason=reason, **figures)
    return found


def _figures(values: np.ndarray, rows: Dataset, spec: TaskSpec) -> dict[str, Any]:
    read = rows.take_whole(np.flatnonzero(~np.isnan(values)))
    if not read:
        return {}
    values = values[np.isin(rows.rows, read.rows)]
    read = in_class_shares(read, spec.class_shares)
    share = np.average(values.ravel(), weights=read.weights)
    # Estimated values are parts of a yes. A slope on a few small parts has no bound.
    if np.sum((values - np.median(values)) ** 2) < FEWEST:
        return {"share": share}
    output = strongest_outputs(values, read, spec.focus)[0]
    labels = read.target.ideal_outputs(read.targets).reshape(len(read), -1)[:, output]
    spread, shared = np.cov(read.inputs(values).ravel(), labels, aweights=read.weights, ddof=0)[0]
    if spread < 1e-9:  # the two texts of every pair agree
        return {"share": share}
    effect = np.clip(shared / spread, -np.ptp(labels), np.ptp(labels))
    return {"share": share, "output": output, "effect": effect}
