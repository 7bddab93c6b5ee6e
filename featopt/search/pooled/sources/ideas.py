"""The model's own ideas: from what it knows of the task, and from labelled texts."""

from dataclasses import dataclass

import numpy as np

from featopt.errors import BadReplyError
from featopt.modules import FeatureProposer
from featopt.modules.own_proposer import OwnProposer
from featopt.modules.pooled.signs import SignLister
from featopt.modules.role import Role
from featopt.search.base import Problem
from featopt.search.pooled.admission import Candidate
from featopt.search.pooled.sources.base import Brief, Proposal, statement_feature
from featopt.search.pooled.trace import showing
from featopt.search.wording import without_worked_signs

_EXAMPLES = 16


@dataclass
class Signs:
    """The usual signs of each label, once for each of the `views`."""

    problem: Problem
    role: Role
    count: int
    views: list[str]
    name: str = "signs"

    def has_more(self, brief: Brief) -> bool:
        return bool(self.views)

    def propose(self, brief: Brief) -> Proposal:
        spec, signs = self.problem.spec, list[list[str] | None]()
        labels = zip(self.problem.select.target.poles, spec.label_wordings, strict=True)
        answers = [words[0] if words else str(name) for name, words in labels]
        while self.views:
            signs += self._listed(_with_view(brief, self.views), answers)
        if not any(signs):
            raise BadReplyError("The model listed the signs of no label in a valid reply.")
        own = without_worked_signs([x for listed in signs for x in listed or ()])
        return Proposal([Candidate(statement_feature(each)) for each in own])

    def _listed(self, guidance: str, answers: list[str]) -> list[list[str] | None]:
        lister, question = SignLister(self.count, guidance), self.problem.spec.question
        return self.role.ask_each(lambda x: lister(question=question, answer=x).signs, answers)


@dataclass
class Examples:
    """In every type that the reader can read. Half of the texts are among the worst explained."""

    problem: Problem
    role: Role
    proposer: FeatureProposer | OwnProposer
    n_unexplained: int
    views: list[str]
    name: str = "examples"

    def has_more(self, brief: Brief) -> bool:
        return True

    def propose(self, brief: Brief) -> Proposal:
        problem, random = self.problem, np.random.default_rng(brief.seed)
        worst = brief.residual.worst_rows(self.n_unexplained if brief.chosen else 0)
        drawn = [
            *random.permutation(worst)[: _EXAMPLES // 2],
            *random.permutation(len(problem.propose)),
        ]
        rows = list(dict.fromkeys(map(int, drawn)))[:_EXAMPLES]
        shown, guidance = problem.propose.take(rows), _with_view(brief, self.views)
        if isinstance(self.proposer, FeatureProposer):
            guidance = f"{self.proposer.instruction}\n{guidance}"
        with self.role.active(), showing(shown.texts) as proposed:
            proposer = self.proposer.with_instruction(guidance)
            features = proposer(
                task=problem.task, examples=shown.examples, seed=brief.seed
            ).features
            proposed += features
        is_whole = not problem.needs_statements
        return Proposal(
            [Candidate(x, shown.texts, is_of_whole_text=is_whole) for x in features], rows
        )


def _with_view(brief: Brief, views: list[str]) -> str:
    """It uses up the first view."""
    view = views.pop(0) if views else ""
    return brief.guidance + (f"\nTake the view of this expert: {view}" if view else "")
