"""Whether a reader's values for a feature mean what its definition says.

An entailment model gives a narrow statement high values for any text of its mood, and finds some
signal even in one that is true of no text. Either can predict well, and would mislead.
"""

from collections.abc import Sequence

import numpy as np

from featopt.features.feature import Feature
from featopt.readers.value_source import ValueSource
from featopt.search.wording import cited_words, quotes

_ASKED = 10
_MIN_CONFIRMED = 0.5
_MAX_LACKING = 0.2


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


def citation_fault(feature: Feature, found_in: Sequence[str]) -> str | None:
    """Every model takes "uses the abbreviation LOL" for any laughter, but the texts can tell."""
    if feature.type != "bool" or not (words := cited_words(feature.description)):
        return None
    lacking = [text for text in found_in if not quotes([text], words, shortest_whole=1)]
    is_loose = len(lacking) > _MAX_LACKING * len(found_in)
    return "the reader finds it in texts that lack its word" if is_loose else None
