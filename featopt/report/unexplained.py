"""What the black-box baselines know of the label that the features do not say."""

import numpy as np
import pandas as pd
from sklearn.kernel_ridge import KernelRidge

from featopt.data.dataset import Dataset
from featopt.data.sampling import weighted
from featopt.data.splits import folds
from featopt.evaluation.baselines import tfidf_vectors
from featopt.evaluation.residual import Residual, outcomes
from featopt.fitted.state import State

_BLACK_BOXES = ("tfidf", "embeddings")
_MIN_SIGNAL = 0.05  # R squared. A share of less would be noise.
_MAX_ROWS, _TEXTS = 1000, 5


def unexplained_shares(state: State) -> dict[str, float]:
    """On the holdout: what each adds to the features' R squared, as a share of its own."""
    rows, record = state.rows, state.record
    if rows is None or rows.holdout is None:
        return {}
    held, shares = weighted(rows.holdout).where(rows.is_scored), {}
    values = record.values_of(rows.holdout_raw).to_numpy()[rows.is_scored]
    labels, own = outcomes(held), _columns(record.model.decided_on(values, held))

    def explained(*given: np.ndarray) -> float:
        # Adjusted, since many classes give many columns, which would fit anything.
        spare = len(labels) - 1 - np.linalg.matrix_rank(np.hstack(given) - np.hstack(given)[0])
        return 1 - (1 - Residual(labels, *given).explained) * (len(labels) - 1) / max(spare, 1)

    for name in (each for each in _BLACK_BOXES if each in rows.baselines):
        theirs = _columns(rows.baselines[name][rows.is_scored])
        if (signal := explained(theirs)) >= _MIN_SIGNAL:
            shares[name] = float(np.clip((explained(own, theirs) - explained(own)) / signal, 0, 1))
    return shares


def unexplained_table(state: State) -> pd.DataFrame | None:
    """Training texts that the features get wrong, in a way that their words foretell."""
    if state.rows is None:
        return None
    fit = state.rows.fit.take(range(min(len(state.rows.fit), _MAX_ROWS)))
    outputs = state.record.model.outputs_on(state.values_on(state.rows).to_numpy()[: len(fit)], fit)
    misses = _columns(fit.target.ideal_outputs(fit.targets) - outputs)
    misses = misses - misses.mean(axis=0)
    foretold = np.sum(misses * _from_other_texts(fit, misses), axis=1)
    predicted = fit.target.for_prompts(fit.target.predict(state.record.model.decided(outputs)))
    table = pd.DataFrame({"text": fit.texts, "actual": fit.labels, "predicted": predicted})
    table = table.set_axis(pd.Index(fit.rows, name="row")).iloc[np.argsort(-foretold)]
    is_shown = (table["actual"] != table["predicted"]) & (np.sort(foretold)[::-1] > 0)
    return table[is_shown].drop_duplicates("text").head(_TEXTS)


def _from_other_texts(data: Dataset, misses: np.ndarray) -> np.ndarray:
    vectors, foretold = tfidf_vectors(data.texts, data.texts[:1])[0], np.zeros_like(misses)
    for held in (fold for fold in folds(data) if not fold.all()):
        foretold[held] = KernelRidge().fit(vectors[~held], misses[~held]).predict(vectors[held])
    return foretold


def _columns(outputs: np.ndarray) -> np.ndarray:
    return outputs.reshape(len(outputs), -1)
