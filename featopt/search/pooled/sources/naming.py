"""From patterns to candidates: the model gives each several names, and the reader tries them."""

from dataclasses import replace

import numpy as np

from featopt.errors import BadReplyError
from featopt.features.feature import Rejection
from featopt.modules.pooled.namer import PatternNamer
from featopt.modules.role import Role
from featopt.search.base import Problem
from featopt.search.pooled.admission import UNGROUNDED, Candidate
from featopt.search.pooled.passages import Passages
from featopt.search.pooled.pattern import Pattern
from featopt.search.pooled.sources.base import Proposal, statement_feature
from featopt.search.pooled.trace import showing
from featopt.search.wording import cited_words, same_meaning

# The chance that a passage in the pattern outscores one outside it.
_MIN_MATCH, _GOOD_MATCH, _CLOSE_MATCH = 0.6, 0.7, 0.8
_SAME_ANSWERS = 0.9


class Naming:
    def __init__(
        self, problem: Problem, passages: Passages, role: Role, rejected: list[Rejection]
    ) -> None:
        self.problem, self.passages, self.role, self.rejected = problem, passages, role, rejected
        # A name that fits need not be found again, even if it proved to be of no use.
        self.named = np.zeros(len(passages), dtype=bool)

    def propose(self, patterns: list[Pattern], guidance: str) -> Proposal:
        # A small model often describes the unlike texts, so they are kept for a second try.
        names = self._names([replace(each, unlike=()) for each in patterns], guidance)
        if not any(names):
            raise BadReplyError("The model named none of the patterns in a valid reply.")
        poor = [
            x for x, own in enumerate(names) if self._best_match(patterns[x], own) < _GOOD_MATCH
        ]
        for at, more in zip(poor, self._names([patterns[x] for x in poor], guidance), strict=True):
            names[at] += more
        named = zip(patterns, names, strict=True)
        candidates = [x for y, own in named if own for x in self._fitting(y, own)]
        return Proposal(candidates, [row for pattern in patterns for row in pattern.rows])

    def _names(self, patterns: list[Pattern], guidance: str) -> list[list[str]]:
        namer = PatternNamer(guidance)

        def name(pattern: Pattern) -> list[str]:
            with showing([self.problem.propose.texts[row] for row in pattern.rows]) as proposed:
                reply = namer(texts=pattern.excerpts, unlike=pattern.unlike, key_word=pattern.term)
                names = _distinct([reply.claim, reply.act, reply.topic])
                proposed += map(statement_feature, names)
            return names

        found = [names or [] for names in self.role.ask_each(name, patterns)]
        named = zip(patterns, found, strict=True)
        self.problem.values.read_ahead(
            (statement_feature(x), self._tried_on(pattern)) for pattern, own in named for x in own
        )
        return found

    def _tried_on(self, pattern: Pattern) -> list[str]:
        return [self.passages.texts[at] for at in pattern.inside + pattern.outside]

    def _scores(self, pattern: Pattern, name: str) -> np.ndarray:
        table = self.problem.values.table(self._tried_on(pattern), [statement_feature(name)])
        return table.to_numpy()[:, 0]

    def _best_match(self, pattern: Pattern, names: list[str]) -> float:
        return max((_match(pattern, self._scores(pattern, each)) for each in names), default=0)

    def _fitting(self, pattern: Pattern, names: list[str]) -> list[Candidate]:
        """Each name that fits and draws a line of its own. A group is often a part of a cause, or
        a mix, so the name that fits it best need not be the one that explains most."""
        features = list(map(statement_feature, _distinct(names)))
        scores = [self._scores(pattern, each.description) for each in features]
        matches = np.array([_match(pattern, each) for each in scores])
        # A name that cites the key word matches its group best, and says least.
        cites = np.array([bool(cited_words(each.description)) for each in features])
        ranked = np.lexsort((-matches, cites))
        kept: list[int] = []
        for at in ranked:
            alike = (
                np.mean((scores[at] > 0.5) == (scores[x] > 0.5)) >= _SAME_ANSWERS for x in kept
            )
            if matches[at] >= _MIN_MATCH and not any(alike):
                kept.append(at)
        self.named[list(pattern.extent)] |= matches.max() >= _CLOSE_MATCH
        if not kept:
            best = features[matches.argmax()]
            self.rejected.append(Rejection(name=best.name, reason=UNGROUNDED, feature=best))
        shown = [self.problem.propose.texts[row] for row in pattern.rows]
        return [Candidate(features[at], shown, pattern.inside + pattern.outside) for at in kept]


def _distinct(names: list[str]) -> list[str]:
    return [x for at, x in enumerate(names) if not any(same_meaning(x, y) for y in names[:at])]


def _match(pattern: Pattern, scores: np.ndarray) -> float:
    """By rank, since a small reader's 0.5 is no cut, and by that cut, since a rank may be mood."""
    inside, outside = np.split(scores, [len(pattern.inside)])
    outside = outside if len(outside) else np.array([0.5])
    by_rank = np.mean((inside[:, None] > outside) + (inside[:, None] == outside) / 2)
    by_cut = (1 + np.mean(inside > 0.5) - np.mean(outside > 0.5)) / 2
    return float(by_rank + by_cut) / 2
