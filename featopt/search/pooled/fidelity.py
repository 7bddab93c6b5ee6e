"""Whether an entailment reader's values for a feature mean what its definition says.

Such a reader gives a narrow statement high values for any text of the same mood, and finds some
signal even in one that is true of no text. Either can predict well, and would mislead.
"""

from collections.abc import Sequence

import numpy as np

from featopt.features.feature import Feature
from featopt.readers.value_source import ValueSource

_ASKED = 10
_MIN_CONFIRMED = 0.5


def fidelity_fault(feature: Feature, found_in: Sequence[str], second: ValueSource) -> str | None:
    """The `second` model must find the feature in most of the texts where the first one did."""
    if not found_in:
        return "it holds for too few texts"
    asked = [
        found_in[at] for at in np.unique(np.arange(_ASKED) * len(found_in) * 2 // (3 * _ASKED))
    ]
    if np.mean(second.table(asked, [feature]).to_numpy() > 0.5) < _MIN_CONFIRMED:
        return "a second model does not find it in the texts that score highest"
    return None
