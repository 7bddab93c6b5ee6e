"""Candidates that need no trial: those of similar tasks, and code that the model writes."""

from featopt.features.built_in import is_built_in
from featopt.features.feature import Rejection
from featopt.modules.autoqual.hypotheses import CountableProposer
from featopt.modules.role import Role
from featopt.readers.base import can_read
from featopt.search.base import Problem
from featopt.search.pooled.admission import Candidate
from featopt.search.toolmaking import Toolmaker
from featopt.search.wording import fresh_hypotheses, without_copies

_TEXTS_TO_TRY_CODE = 40
_REFINEMENTS = 1


def recall_features(problem: Problem) -> list[Candidate]:
    """What similar tasks kept, where this reader can read it. Built-in ones are offered anew."""
    return [
        Candidate(feature, is_of_whole_text=not problem.needs_statements)
        for earlier in problem.recalled
        for feature in earlier.features
        if can_read(problem.values.reader, feature) and not is_built_in(feature.code)
    ]


def write_code(
    problem: Problem, role: Role, count: int, tool_chars: int
) -> tuple[list[Candidate], list[Rejection]]:
    """Code features of the model's own, and those whose code never ran."""
    with role.active():
        hypotheses = CountableProposer(count)(task=problem.task).properties
    texts = problem.propose.texts[:_TEXTS_TO_TRY_CODE]
    toolmaker = Toolmaker(role, None, problem.values, texts, _REFINEMENTS, tool_chars)
    tools, failed = toolmaker.make(fresh_hypotheses(without_copies(hypotheses), []), ["code"], [])
    return list(map(Candidate, tools)), failed
