"""How far a feature's values can be trusted, judged with no labels."""

import numpy as np
import pydantic
from scipy.special import expit

from featopt.evaluation.association import correlations

UNRELIABLE = "unreliable"

_RELIABLE = 0.75
_FEWEST_MATCHES = 5
_TEMPERATURE = 1.5  # log-odds


class Reliability(pydantic.BaseModel, frozen=True):
    value: float  # from 0 to 1
    texts: int
    matches: int

    @classmethod
    def of(cls, odds: np.ndarray, predicted: np.ndarray) -> "Reliability":
        """From the reader's log-odds above its cut, and a surrogate's left-out predictions.

        A reader that understands a statement gives few middling scores, and gives like texts the
        same answer.
        """
        is_yes, both = odds > 0, np.column_stack([expit(odds / _TEMPERATURE), predicted])
        clarity, consistency = correlations(is_yes[:, None].astype(float), both)[0].clip(0)
        return cls(value=clarity**2 * consistency**0.25, texts=len(odds), matches=is_yes.sum())

    @property
    def mark(self) -> str:
        """Empty if it needs none."""
        if min(self.matches, self.texts - self.matches) < _FEWEST_MATCHES:
            return f"too {'rare' if self.matches < _FEWEST_MATCHES else 'common'} to check"
        return UNRELIABLE if self.value < _RELIABLE else ""
