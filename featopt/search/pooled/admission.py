"""Which candidates may join the pool, judged by their words. Cheap checks go first."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from featopt.features.feature import Feature, Rejection
from featopt.features.naming import unused_name
from featopt.features.statistics import TEXT_STATISTICS
from featopt.search.base import Problem
from featopt.search.toolmaking import failure_of, sameness_of
from featopt.search.wording import same_meaning, wording_fault

# Such a name may well fit another pattern, so it is not barred.
UNGROUNDED = "it does not hold for the texts that it was named from"


@dataclass(frozen=True)
class Candidate:
    feature: Feature
    shown: Sequence[str] = ()  # the texts that the model saw
    passages: Sequence[int] = ()  # those that it was already read on
    is_of_whole_text: bool = False  # it may hold for a text and for none of its passages


class Admission:
    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self.rejected: list[Rejection] = []

    def admit(self, candidates: Sequence[Candidate], members: list[Feature]) -> list[Candidate]:
        """The new ones that pass, each with a name of its own."""
        problem, fresh = self._problem, list[Candidate]()
        barred = [x.feature for x in self.rejected if x.feature and x.reason != UNGROUNDED]
        for candidate in candidates:
            earlier = [*problem.required, *members, *barred, *(each.feature for each in fresh)]
            if not paraphrase_among(candidate.feature, earlier):
                name = unused_name(
                    candidate.feature.name, {x.name for x in (*earlier, *TEXT_STATISTICS)}
                )
                renamed = candidate.feature.model_copy(update={"name": name})
                fresh.append(replace(candidate, feature=renamed))
        worded = [x.feature for x in fresh if self.passes(x.feature, self._wording_fault(x))]
        wanted = problem.exclusions(worded, self.rejected)
        passed = [each for each in wanted if self.passes(each, self._fault(each))]
        return [each for each in fresh if each.feature in passed]

    def passes(self, feature: Feature, fault: str | None) -> bool:
        if fault:
            self.rejected.append(Rejection(name=feature.name, reason=fault, feature=feature))
        return not fault

    def _wording_fault(self, candidate: Candidate) -> str | None:
        plain = self._problem.plain(candidate.feature)
        return wording_fault(plain.description, candidate.shown, plain.type)

    def _fault(self, feature: Feature) -> str | None:
        if not feature.code:
            return None
        checked = (feature, self._problem.values, self._problem.select.texts)
        return failure_of(*checked) or sameness_of(*checked)


def paraphrase_among(feature: Feature, others: Sequence[Feature]) -> Feature | None:
    alike = (other for other in others if other.type == feature.type)
    return next((x for x in alike if same_meaning(x.description, feature.description)), None)
