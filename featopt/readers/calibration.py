"""Sets each feature's cut from a reader's scores on some texts. It never sees their labels."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import expit

from featopt.engines.base import Entailment
from featopt.evaluation.cuts import cut_from_answers, cut_from_scores
from featopt.evaluation.linear import to_log_odds
from featopt.features.encoding import DEFAULT_CUT, is_scored
from featopt.features.feature import Feature
from featopt.features.placebos import placebos
from featopt.readers.entailment import EntailmentReader
from featopt.readers.value_source import ValueSource
from featopt.runtime.budget import Stop

_SURE = 3.0  # log-odds that a capable chat model passes on most texts, one way or the other
_TEXTS_FOR_JUDGE = 24
_MISS = 2  # with equal costs, the cut of a reader that ranks loosely leaves out most true texts
_ENTAILMENT_POWER = 2.5
_CONTROLS, _TEXTS_FOR_CONTROLS = 2, 32
_ABOVE_CONTROLS = 0.25  # log-odds


def entailment_cut(scores: np.ndarray) -> float:
    """An entailment model gives middling scores to texts that are only like the statement."""
    return cut_from_scores(scores, power=_ENTAILMENT_POWER)


class Calibration:
    """A small chat model ranks texts well, but its even odds mean nothing: it may say yes to all.
    Where it is unsure of most texts, or agrees to off-topic statements, the judge's answers about
    a few texts place the cut."""

    def __init__(self, source: ValueSource, judge: Entailment | None, notes: list[str]) -> None:
        self.source, self._notes = source, notes
        self._judge = source.beside(EntailmentReader(judge)) if judge else None
        self._neutral: float | None = None
        self._latest: dict[Feature, float] = {}

    def cuts(
        self, features: Sequence[Feature], texts: Sequence[str], raw: pd.DataFrame
    ) -> dict[str, float]:
        """`raw` has the scores of these texts. A reader that gives only 0 or 1 needs no cut."""
        if not self.source.reader.record.is_soft:
            return {}
        return {
            x.name: self._cut(x, texts, raw[x.name].to_numpy()) for x in features if is_scored(x)
        }

    def _cut(self, feature: Feature, texts: Sequence[str], scores: np.ndarray) -> float:
        if self.source.reader.record.kind == EntailmentReader.kind:
            return entailment_cut(scores)
        try:
            self._latest[feature] = self._chat_cut(feature, texts, scores)
        except Stop:
            if feature not in self._latest:
                self._notes.append(
                    f"The run ended before the cut of {feature.name} was checked, so it may be off."
                )
                return cut_from_scores(scores, self._neutral or DEFAULT_CUT)
        return self._latest[feature]

    def _chat_cut(self, feature: Feature, texts: Sequence[str], scores: np.ndarray) -> float:
        if not len(odds := to_log_odds(scores[~np.isnan(scores)])):
            return DEFAULT_CUT
        neutral = self._neutral_score(texts) if np.median(odds) > 0 else DEFAULT_CUT
        cut = cut_from_scores(scores, neutral)
        if (neutral > DEFAULT_CUT or np.median(np.abs(odds)) < _SURE) and self._judge:
            asked = _spread_over_ranks(scores)
            verdicts = self._judge.table([texts[at] for at in asked], [feature]).to_numpy()
            return cut_from_answers(scores, asked, verdicts[:, 0] > DEFAULT_CUT, cut, _MISS)
        return cut

    def _neutral_score(self, texts: Sequence[str]) -> float:
        """The least that means yes: more than the reader gives to statements that are false."""
        if self._neutral is None:
            scores = self.source.table(texts[:_TEXTS_FOR_CONTROLS], placebos(_CONTROLS, texts))
            usual = np.quantile(scores.fillna(0), 0.95)
            self._neutral = max(DEFAULT_CUT, float(expit(to_log_odds(usual) + _ABOVE_CONTROLS)))
        return self._neutral


def _spread_over_ranks(scores: np.ndarray) -> np.ndarray:
    """Densest at the top, since most features are rare."""
    ranked = np.argsort(-scores, kind="stable")[: np.sum(~np.isnan(scores))]
    steps = np.linspace(0, 1, _TEXTS_FOR_JUDGE) ** 2 * (len(ranked) - 1)
    return ranked[np.unique(steps.round().astype(int))]
