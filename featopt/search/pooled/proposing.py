"""From an instruction and an example set to candidates for the pool."""

from featopt.engines.connect import concurrency_of
from featopt.errors import BadReplyError
from featopt.features.feature import Feature
from featopt.modules import FeatureProposer
from featopt.modules.namer import PatternNamer
from featopt.modules.prompting import instruction
from featopt.modules.role import Role
from featopt.modules.signs import SignLister
from featopt.search.base import Problem
from featopt.search.pooled.example_sets import ExampleSet
from featopt.search.pooled.mining import Pattern
from featopt.search.pooled.pool import Candidate
from featopt.search.pooled.wording import name_for
from featopt.threads import concurrently


def name_patterns(
    problem: Problem, role: Role, guidance: str, shown: ExampleSet
) -> list[Candidate]:
    namer = PatternNamer(guidance)

    def name(pattern: Pattern) -> tuple[Pattern, str]:
        try:
            return pattern, namer(texts=pattern.excerpts, key_word=pattern.term).statement
        except BadReplyError:
            return pattern, ""

    with role.active():
        statements = dict(concurrently(name, shown.patterns, concurrency_of(role.lm)))
    if not any(statements.values()):
        raise BadReplyError("The model named none of the patterns in a valid reply.")
    return [
        Candidate(
            Feature(name=name_for(statement), description=statement),
            shown=[problem.propose.texts[row] for row in pattern.rows],
            holds_for_shown=True,
        )
        for pattern in shown.patterns
        if (statement := statements[pattern])
    ]


def recall_signs(problem: Problem, role: Role, guidance: str, count: int) -> list[Candidate]:
    """The usual signs of each label, as the model knows them."""
    lister = SignLister(count, guidance)
    names = problem.select.classes or ("low", "high")
    answers = [
        words[0] if words else str(name)
        for name, words in zip(names, problem.label_wordings, strict=True)
    ]

    def recall(answer: str) -> tuple[str, list[str]]:
        try:
            return answer, lister(question=problem.question, answer=answer).signs
        except BadReplyError:
            return answer, []

    with role.active():
        signs = dict(concurrently(recall, answers, concurrency_of(role.lm)))
    if not any(signs.values()):
        raise BadReplyError("The model listed the signs of no label in a valid reply.")
    return [
        Candidate(Feature(name=name_for(sign), description=sign), [], holds_for_shown=False)
        for answer in answers
        for sign in signs[answer]
    ]


def propose_freely(
    problem: Problem,
    role: Role,
    proposer: FeatureProposer,
    guidance: str,
    shown: ExampleSet,
    seed: int,
) -> list[Candidate]:
    """The model's own ideas, in every type that the reader can read."""
    rows = problem.propose.take(shown.rows)
    with role.active():
        proposal = proposer.with_instruction(f"{instruction('propose_features')}\n{guidance}")(
            task=problem.task, examples=rows.examples, seed=seed
        )
    return [Candidate(feature, rows.texts, holds_for_shown=False) for feature in proposal.features]
