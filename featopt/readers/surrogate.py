"""A linear model on sentence embeddings, which learns one feature from the reader's scores.

It never sees a label. docs/explanation/values.md says what it is used for.
"""

import base64
from dataclasses import dataclass
from typing import Self

import numpy as np
import pydantic
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from featopt.evaluation.linear import to_log_odds

MIN_TEXTS = 100
LONGEST_TEXT = 1000  # characters; the embedder sees no more
MIN_MATCHES = 8

_TEMPERATURE = 3.0  # of the reader's log-odds, so that its near misses teach too
_RIDGE = 1.0
_STATEMENT_WEIGHT = 3.0  # of a text's likeness to the statement, as one more input
_ENTAILMENT_BLEND = 0.3  # a capable chat model should not be overruled, so it gets none
_ODDS_PER_UNIT = 4 * _TEMPERATURE  # the slope of the log-odds at the cut
# The texts that each gate may decide wrongly, as a share of the matches. More is faster, but costs
# most where the reader is good and texts have several topics.
_TOLERANCE = 0.03
_MOST_DOUBT = 0.15  # a gate decides no text with a higher chance of error
_GATE_STRENGTH = 3.0  # an inverse penalty
_UNUSUAL = 0.02  # the share of the texts that are farthest from their centre


def packed(numbers: np.ndarray) -> str:
    """Short enough for a spreadsheet's cell."""
    return base64.b64encode(numbers.astype("<f2").tobytes()).decode()


def unpacked(vector: str) -> np.ndarray:
    return np.frombuffer(base64.b64decode(vector), "<f2").astype(np.float32)


class Gate(pydantic.BaseModel, frozen=True):
    """A logistic model of the feature's value, from what is known before the full read."""

    weights: list[float]  # of the surrogate's prediction and, at the second gate, the draft's odds
    intercept: float
    sure: float  # log-odds beyond which it decides

    @classmethod
    def fitted(cls, inputs: np.ndarray, is_yes: np.ndarray, is_open: np.ndarray) -> Self:
        """It decides as many of the open texts as its tolerance allows, from the surest on."""
        model = LogisticRegression(C=_GATE_STRENGTH).fit(inputs, is_yes)
        doubts = np.sort(expit(-np.abs(model.decision_function(inputs)[is_open])))
        allowed = doubts[np.cumsum(doubts) <= _TOLERANCE * is_yes.sum()]
        most = min(allowed.max(initial=0), _MOST_DOUBT)
        sure = -to_log_odds(np.array(most)) if most else np.finfo(np.float32).max
        return cls(weights=model.coef_[0], intercept=model.intercept_[0], sure=float(sure))

    def odds(self, inputs: np.ndarray) -> np.ndarray:
        return inputs @ self.weights + self.intercept


class Surrogate(pydantic.BaseModel, frozen=True):
    embedder: str
    centre: str
    weights: str
    intercept: float
    cut: float  # the reader's own, in log-odds
    blend: float = 0  # its weight beside the reader
    threshold: float = 0.5  # of that average, at which as many texts match as for the reader
    gates: list[Gate] = pydantic.Field(default=[], max_length=2)
    # It knows nothing of a text that is longer, or less like the centre.
    longest: int
    least_likeness: float
    correction: str = ""  # weights that a person's answers taught

    @pydantic.model_validator(mode="after")
    def _check_whole(self) -> Self:
        vectors = np.stack([unpacked(x) for x in (self.centre, self.weights, self.correction) if x])
        has_gates = all(len(gate.weights) == n for n, gate in enumerate(self.gates, start=1))
        if not (has_gates and len(vectors) > 1 and np.isfinite(vectors).all()):
            raise ValueError("its parts do not fit each other")
        return self

    @property
    def changes_values(self) -> bool:
        return bool(self.gates or self.correction)

    def knows(self, vectors: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        return (lengths <= self.longest) & (vectors @ unpacked(self.centre) >= self.least_likeness)

    def predict(self, vectors: np.ndarray) -> np.ndarray:
        return (vectors - unpacked(self.centre)) @ unpacked(self.weights) + self.intercept

    def blended(self, predicted: np.ndarray, odds: np.ndarray) -> np.ndarray:
        """From the reader's log-odds to those of the two together. The cut stays where it was."""
        if not self.blend:
            return odds
        mean = (1 - self.blend) * _softened(odds, self.cut) + self.blend * predicted
        return self.cut + _ODDS_PER_UNIT * (mean - self.threshold)

    def corrections(self, vectors: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """In log-odds."""
        if not self.correction:
            return np.zeros(len(vectors))
        moves = (vectors - unpacked(self.centre)) @ unpacked(self.correction)
        return moves * (lengths <= LONGEST_TEXT)


@dataclass(frozen=True)
class Lesson:
    """What the reader made of one feature in some distinct texts."""

    vectors: np.ndarray
    lengths: np.ndarray
    statement: np.ndarray  # its vector
    odds: np.ndarray
    cut: float
    is_entailment: bool
    drafts: np.ndarray | None = None  # the log-odds from the reader's cheaper form

    def learned(self, embedder: str) -> tuple[Surrogate, np.ndarray]:
        """With each text's prediction from all the others, which set the gates."""
        centre, soft = self.vectors.mean(axis=0), _softened(self.odds, self.cut)
        weights, intercept, left_out = self._ridge(centre, soft)
        surrogate = Surrogate(
            embedder=embedder,
            centre=packed(centre),
            weights=packed(weights),
            intercept=intercept,
            cut=self.cut,
            longest=int(min(self.lengths.max(), LONGEST_TEXT)),
            least_likeness=np.quantile(self.vectors @ centre, _UNUSUAL) - 1e-3,
        )
        n_matches = int(np.sum(self.odds > self.cut))
        if min(n_matches, len(soft) - n_matches) < MIN_MATCHES:
            return surrogate, left_out
        if self.is_entailment:
            mean = np.sort((1 - _ENTAILMENT_BLEND) * soft + _ENTAILMENT_BLEND * left_out)
            threshold = float(mean[-n_matches - 1 :][:2].mean())
            changed = {"blend": _ENTAILMENT_BLEND, "threshold": threshold}
            surrogate = surrogate.model_copy(update=changed)
        is_yes = surrogate.blended(left_out, self.odds) > self.cut
        gates, is_open = [], np.ones(len(soft), dtype=bool)
        for drafts in [None] if self.drafts is None else [None, self.drafts]:
            inputs = gate_inputs(left_out, drafts)
            gates.append(gate := Gate.fitted(inputs, is_yes, is_open))
            is_open &= np.abs(gate.odds(inputs)) < gate.sure
        return surrogate.model_copy(update={"gates": gates}), left_out

    def _ridge(self, centre: np.ndarray, soft: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
        spread = spread_of(centred := (self.vectors - centre).astype(float))
        towards = _STATEMENT_WEIGHT * (self.statement - centre)
        inputs = np.column_stack([centred, centred @ towards]) / spread
        solver = np.linalg.solve(inputs.T @ inputs + _RIDGE * np.eye(inputs.shape[1]), inputs.T)
        weights, mean = solver @ (soft - soft.mean()), float(soft.mean())
        leverages = np.einsum("ij,ji->i", inputs, solver) + 1 / len(soft)
        left_out = soft - (soft - mean - inputs @ weights) / (1 - leverages)
        return (weights[:-1] + weights[-1] * towards) / spread, mean, left_out


def gate_inputs(predicted: np.ndarray, drafts: np.ndarray | None) -> np.ndarray:
    """Both vary by about as much as log-odds do, so that one penalty suits them."""
    return np.column_stack([_ODDS_PER_UNIT * predicted, *([] if drafts is None else [drafts / 2])])


def spread_of(centred: np.ndarray) -> float:
    return max(float(np.sqrt(np.mean(np.sum(centred**2, axis=1)))), 0.01)


def _softened(odds: np.ndarray, cut: float) -> np.ndarray:
    return expit((odds - cut) / _TEMPERATURE)
