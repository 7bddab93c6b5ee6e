"""A longer text has more of everything. Where length decides, any statement predicts."""

from statistics import median

from featopt.evaluation.residual import Residual, outcomes
from featopt.features.feature import Feature
from featopt.features.statistics import statistics_for
from featopt.search.base import Problem
from featopt.search.pooled.parameters import PooledParameters
from featopt.search.pooled.selection import STRONG_EVIDENCE

# Of the label's variance. Causes lengthen a text too, and listing a weaker length would hide them.
_DECISIVE = 0.25
_LONG = 300  # characters. In a shorter text, one cause can make all the difference in length.


def decisive_length(problem: Problem, settings: PooledParameters) -> list[Feature]:
    """The texts' length, if it must be on the list before anything is sought beside it."""
    if median(map(len, problem.propose.texts)) < _LONG:
        return []
    length, required = statistics_for(problem.spec.languages.texts)[0], problem.required
    has_room = len(required) + 1 < settings.n_features
    if not (settings.text_statistics and has_room) or length.name in {x.name for x in required}:
        return []
    counted = [length, *(each for each in required if each.code)]
    own, *given = (problem.evaluator.inputs([x], problem.propose.texts) for x in counted)
    left = Residual(outcomes(problem.propose), *given)
    gain = left.after(own).explained - left.explained
    is_decisive = gain >= _DECISIVE and left.evidence(own) >= STRONG_EVIDENCE
    return problem.exclusions([length], []) if is_decisive else []
