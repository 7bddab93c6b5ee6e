"""From an instruction and an example set to candidates for the pool."""

from collections.abc import Callable
from typing import Any

from featopt.errors import BadReplyError
from featopt.features.feature import Feature, Rejection
from featopt.features.naming import name_for
from featopt.features.statistics import TEXT_STATISTICS
from featopt.modules.autoqual.hypotheses import CountableProposer
from featopt.modules.pooled.namer import PatternNamer
from featopt.modules.pooled.opposite import OppositeWriter
from featopt.modules.pooled.signs import SignLister
from featopt.modules.role import Role
from featopt.readers.base import can_read
from featopt.search.base import Problem
from featopt.search.pooled.example_sets import ExampleSet
from featopt.search.pooled.pool import Candidate
from featopt.search.toolmaking import Toolmaker
from featopt.search.wording import fresh_hypotheses, without_copies

_TEXTS_TO_TRY_CODE = 40
_REFINEMENTS = 1


def name_patterns(
    problem: Problem, role: Role, guidance: str, shown: ExampleSet
) -> list[Candidate]:
    namer = PatternNamer(guidance)
    statements = role.ask_each(
        lambda pattern: namer(texts=pattern.excerpts, key_word=pattern.term).statement,
        shown.patterns,
    )
    if not any(statements):
        raise BadReplyError("The model named none of the patterns in a valid reply.")
    return [
        Candidate(
            Feature(name=name_for(statement), description=statement),
            shown=[problem.propose.texts[row] for row in pattern.rows],
            holds_for_shown=True,
        )
        for pattern, statement in zip(shown.patterns, statements, strict=True)
        if statement
    ]


def recall_signs(problem: Problem, role: Role, guidance: str, count: int) -> list[Candidate]:
    """The usual signs of each label, as the model knows them."""
    lister = SignLister(count, guidance)
    names = problem.select.target.poles
    answers = [
        words[0] if words else str(name)
        for name, words in zip(names, problem.spec.label_wordings, strict=True)
    ]
    signs = role.ask_each(lambda x: lister(question=problem.spec.question, answer=x).signs, answers)
    if not any(signs):
        raise BadReplyError("The model listed the signs of no label in a valid reply.")
    return [
        Candidate(Feature(name=name_for(sign), description=sign), [], holds_for_shown=False)
        for listed in signs
        for sign in listed or ()
    ]


def state_opposites(role: Role, features: list[Feature]) -> list[Candidate]:
    writer = OppositeWriter()
    written = role.ask_each(lambda x: writer(claim=x.description).opposite, features)
    return [
        Candidate(Feature(name=name_for(words), description=words), [], holds_for_shown=False)
        for words in filter(None, written)
    ]


def propose_freely(
    problem: Problem, role: Role, proposer: Callable[..., Any], shown: ExampleSet, seed: int
) -> list[Candidate]:
    """The model's own ideas, in every type that the reader can read."""
    rows = problem.propose.take(shown.rows)
    with role.active():
        proposal = proposer(task=problem.task, examples=rows.examples, seed=seed)
    return [Candidate(feature, rows.texts, holds_for_shown=False) for feature in proposal.features]


def recall_features(problem: Problem) -> list[Candidate]:
    """What similar tasks kept, where this reader can read it. Statistics have their own way in."""
    return [
        Candidate(feature, [], holds_for_shown=False)
        for earlier in problem.recalled
        for feature in earlier.features
        if can_read(problem.values.reader, feature) and feature not in TEXT_STATISTICS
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
    return [Candidate(tool, [], holds_for_shown=False) for tool in tools], failed
