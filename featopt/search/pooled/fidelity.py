"""Whether an entailment reader's values for a feature mean what its definition says.

Such a reader gives a narrow statement high values for any text of the same mood, and finds some
signal even in one that is true of no text. Either can predict well, and would mislead.
"""

import numpy as np

from featopt.data.dataset import Dataset
from featopt.features.feature import Feature
from featopt.readers.value_source import ValueSource
from featopt.search.evaluator import Evaluator

_TOP_TEXTS = (3, 8)
_ROWS_PER_TOP_TEXT = 24
_MIN_CONFIRMED = 0.6
_MAX_CONFIRMED = 0.3  # of the rows; a commoner feature costs too much, and gains little by mood


def fidelity_fault(
    feature: Feature, rows: Dataset, first: ValueSource, second: ValueSource
) -> str | None:
    """Both models must find the feature in most of the texts that the `first` scores highest."""
    # With many classes, a feature may rightly hold for one of them only.
    count = np.clip(len(rows) // max(_ROWS_PER_TOP_TEXT, len(rows.target.poles)), *_TOP_TEXTS)
    probabilities = first.table(rows.texts, [feature]).to_numpy()[:, 0]
    top = [
        rows.texts[row] for row in np.argsort(-probabilities)[:count] if probabilities[row] > 0.5
    ]
    if len(top) < _MIN_CONFIRMED * count:
        return "it holds for too few texts"
    if np.sum(second.table(top, [feature]).to_numpy() > 0.5) < _MIN_CONFIRMED * count:
        return "a second model does not find it in the texts that score highest"
    return None


def confirmed_values(
    feature: Feature, rows: Dataset, evaluator: Evaluator, second: ValueSource
) -> np.ndarray:
    """A yes only where the `second` agrees. Otherwise a narrow statement that is read as a mood
    would be chosen in place of the one that is true of those texts."""
    texts = rows.texts
    values = evaluator.inputs([feature], texts).copy()
    if len(found := np.flatnonzero(values > 0)) <= _MAX_CONFIRMED * len(texts):
        values[found] = second.table([texts[row] for row in found], [feature]).to_numpy() > 0.5
    return values
