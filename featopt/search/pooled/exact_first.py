"""Code features that go on the list before the search, which would only find their side effects."""

from statistics import median

from featopt.data.fields import contents_of, in_each_field, in_field
from featopt.evaluation.residual import Residual
from featopt.features.feature import Feature
from featopt.features.statistics import statistics_for
from featopt.features.tool_use import steps_in
from featopt.search.base import Problem
from featopt.search.pooled.parameters import PooledParameters
from featopt.search.pooled.selection import MIN_EVIDENCE, STRONG_EVIDENCE
from featopt.search.pooled.training_rows import to_explain

# Of the label's variance. Causes lengthen a text too, and listing a weaker length would hide them.
_DECISIVE = 0.25
_LONG = 300  # characters. In a shorter text, one cause can make all the difference in length.
_TOOL_EVIDENCE = MIN_EVIDENCE + 1  # these skip the search's second look, on other rows


def exact_features(problem: Problem, settings: PooledParameters) -> list[Feature]:
    """The tools' steps that the label depends on, and the texts' length if that decides it. At
    least half of the free places stay for the search."""
    rows, taken = problem.propose, {each.name for each in problem.required}
    room = (settings.n_features - len(problem.required)) // 2 * bool(settings.text_statistics)
    counted = [problem.evaluator.inputs([x], rows.texts) for x in problem.required if x.code]
    found = list[Feature]()
    # An amount speaks for either end, so a focus does not rule the length out.
    for offered, focus, gain, evidence in (
        (tool_steps(problem), problem.spec.focus, 0, _TOOL_EVIDENCE),
        (_lengths(problem), None, _DECISIVE, STRONG_EVIDENCE),
    ):
        left = Residual(to_explain(rows, focus), *counted)
        own = {x: problem.evaluator.inputs([x], rows.texts) for x in offered if x.name not in taken}
        while own and len(found) < room:
            best = max(own, key=lambda each: left.evidence(own[each]))
            values = own.pop(best)
            if (
                left.evidence(values) < evidence
                or left.after(values).explained < left.explained + gain
            ):
                break
            if problem.exclusions([best], []):
                left, found = left.after(values), [*found, best]
                counted.append(values)
    return found


def tool_steps(problem: Problem) -> list[Feature]:
    """Empty unless the texts, or one of their fields, are an agent's traces."""
    if not (fields := problem.spec.fields):
        return steps_in(problem.propose.texts)
    contents = list(map(contents_of, problem.propose.texts))
    return [in_field(x, name) for name in fields for x in steps_in([y[name] for y in contents])]


def _lengths(problem: Problem) -> list[Feature]:
    if median(map(len, problem.propose.texts)) < _LONG:
        return []
    return in_each_field(statistics_for(problem.spec.languages.texts)[:1], problem.spec.fields)
