"""From the features on the list, or nearly on it, to their opposites, wider forms and siblings."""

import re
from dataclasses import dataclass, field

import dspy

from featopt.errors import BadReplyError
from featopt.features.encoding import is_scored
from featopt.features.feature import Feature
from featopt.modules.pooled.reviser import StatementReviser
from featopt.modules.role import Role
from featopt.search.pooled.admission import Candidate
from featopt.search.pooled.siblings import Siblings
from featopt.search.pooled.sources.base import Brief, Proposal, statement_feature

_TOPICS = ("The text mentions", "The text is about")
_DENIAL = re.compile(r"\b(not|non)\b|n't", re.IGNORECASE)


@dataclass
class Revisions:
    role: Role
    siblings: Siblings
    size: int
    steering: str
    name: str = "revisions"
    _revised: set[Feature] = field(default_factory=set)

    def has_more(self, brief: Brief) -> bool:
        return bool(self._next(brief))

    def propose(self, brief: Brief) -> Proposal:
        self._revised.update(features := self._next(brief))
        reviser = StatementReviser(*self.steering.strip().splitlines())
        replies = self.role.ask_each(lambda x: reviser(claim=x.description), features)
        if not any(replies):
            raise BadReplyError("The model revised no feature in a valid reply.")
        revised = zip(features, replies, strict=True)
        statements = [x for old, new in revised if new for x in _useful(old.description, new)]
        statements += [x for each in features for x in self.siblings.of(each.description)]
        return Proposal([Candidate(statement_feature(each)) for each in statements])

    def _next(self, brief: Brief) -> list[Feature]:
        statements = filter(is_scored, brief.chosen + brief.near_misses)
        return [each for each in statements if each not in self._revised][: self.size]


def _useful(claim: str, reply: dspy.Prediction) -> list[str]:
    """The category of a complaint or an act would be a topic that takes no side. And a reader
    finds a mere denial, such as "is not afraid", in nearly every text."""
    statements = [reply.wider, reply.opposite, *[reply.category] * claim.startswith(_TOPICS)]
    return [x for x in statements if _DENIAL.search(claim) or not _DENIAL.search(x)]
