"""Every trial's features in one place: which get in, how far they are read, and which are kept."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from featopt.budget import Stop
from featopt.evaluation.association import correlations
from featopt.evaluation.selection import most_promising
from featopt.features.feature import Feature, Rejection
from featopt.features.naming import unused_name
from featopt.features.statistics import TEXT_STATISTICS
from featopt.readers.value_source import ValueSource
from featopt.search.base import Discovery, Problem
from featopt.search.pooled.choosing import add_by_gain, blocks_of
from featopt.search.pooled.fidelity import fidelity_fault
from featopt.search.pooled.gate import LeakGate
from featopt.search.toolmaking import failure_of, sameness_of
from featopt.search.wording import same_meaning, wording_fault

_SAME_COLUMN = 0.95
_LEAST_GROUNDING = 0.7
_SHORTLISTS = (2.5, 2.0)  # times n_features: read on half of the select rows, then on all


@dataclass(frozen=True)
class Candidate:
    feature: Feature
    shown: Sequence[str]  # the texts that the model saw
    holds_for_shown: bool  # it was named from them, so they must have it


class Pool:
    """A `second_reader`, if there is one, must confirm the finalists' values."""

    def __init__(
        self, problem: Problem, gate: LeakGate, screen_rows: int, second_reader: ValueSource | None
    ) -> None:
        self._problem, self._gate, self._second_reader = problem, gate, second_reader
        screen_rows = max(screen_rows, 2 * len(problem.select.classes))
        # The select rows come class by class in turn, so their start is as even as the whole.
        self.screen = problem.select.take(range(min(screen_rows, len(problem.select))))
        self.members: list[Feature] = []
        self.rejected: list[Rejection] = []
        self.none_confirmed = False

    def take_up(self, earlier: Discovery) -> None:
        """Start with what a finished search admitted, less what the user has since overruled."""
        self.rejected, taken = list(earlier.rejected), {x.name for x in self._problem.required}
        members = [
            x for x in earlier.candidates if x not in TEXT_STATISTICS and x.name not in taken
        ]
        self.members = self._problem.screen(members, self.rejected)

    def offer(self, candidates: Sequence[Candidate]) -> list[Feature]:
        """The members that these candidates became, or were merged into. Cheap checks go first."""
        known = [each for each in candidates if self._twin_in_words(each.feature)]
        fresh: list[Candidate] = []
        for candidate in candidates:
            earlier = [x.feature for x in self.rejected if x.feature] + [x.feature for x in fresh]
            if candidate not in known and not _paraphrase_among(candidate.feature, earlier):
                fresh.append(self._renamed(candidate, earlier))
        fresh = [
            each
            for each in fresh
            if self._passes(each.feature, wording_fault(each.feature.description, each.shown))
        ]
        wanted = self._problem.screen([each.feature for each in fresh], self.rejected)
        fresh = [each for each in fresh if each.feature in wanted]
        # A count of words or marks cannot restate a label, though the judge often says it does.
        asked = [each.feature for each in fresh if not each.feature.code]
        self._gate.examine(asked)
        leaks = [each for each in asked if not self._passes(each, self._gate.fault(each))]
        fresh = [each for each in fresh if each.feature not in leaks]
        with suppress(Stop):  # together, in full batches; or below, as many as a budget allows
            if unread := [each for each in asked if each not in leaks]:
                self.columns(self._problem.label_features, len(self.screen))
                self.columns(unread, len(self.screen))

        admitted = [self._twin_in_words(each.feature) for each in known]
        for candidate in fresh:
            if self._passes(candidate.feature, self._fault_in_values(candidate)):
                admitted.append(self._merge_or_add(candidate.feature))
        return list(dict.fromkeys(filter(None, admitted)))

    def choose(self, n_features: int) -> list[Feature]:
        """The user's features and the best of the pool. Only a shortlist is read on more rows."""
        problem = self._problem
        select, required = problem.select, problem.required
        room, n_classes = n_features - len(required), len(select.classes)
        running, rows = self.members, len(self.screen)
        for multiple, more_rows in zip(_SHORTLISTS, (len(select) // 2, len(select)), strict=True):
            blocks, kept = blocks_of(problem, running, required, select.texts[:rows])
            count = round(multiple * room)
            places = most_promising(blocks, kept, select.targets[:rows], n_classes, count)
            running, rows = [running[at] for at in places], max(rows, more_rows)
        return required + add_by_gain(problem, self._confirmed(running), required, select, room)

    def choose_on_screen(self, n_features: int) -> list[Feature]:
        """From the values that every member already has."""
        required = self._problem.required
        room = n_features - len(required)
        return required + add_by_gain(self._problem, self.members, required, self.screen, room)

    def columns(self, features: Sequence[Feature], rows: int) -> np.ndarray:
        """The linear model's inputs for the first select rows."""
        return self._problem.inputs(features, self._problem.select.texts[:rows])

    def _confirmed(self, finalists: list[Feature]) -> list[Feature]:
        """Those that the second reader confirms or, if it confirms none, all of them."""
        if self._second_reader is None:
            return finalists
        rows, values = self._problem.select, self._problem.values
        values.table(rows.texts, finalists)  # together, in full batches
        asked = [each for each in finalists if not each.code]
        faults = {x: fidelity_fault(x, rows, values, self._second_reader) for x in asked}
        self.none_confirmed = bool(faults) and all(faults.values())
        if self.none_confirmed:
            return finalists
        self.members = [each for each in self.members if self._passes(each, faults.get(each))]
        return [each for each in finalists if not faults.get(each)]

    def _renamed(self, candidate: Candidate, others: list[Feature]) -> Candidate:
        taken = {
            each.name
            for each in (*self._problem.required, *TEXT_STATISTICS, *self.members, *others)
        }
        name = unused_name(candidate.feature.name, taken)
        return replace(candidate, feature=candidate.feature.model_copy(update={"name": name}))

    def _passes(self, feature: Feature, fault: str | None) -> bool:
        if fault:
            self.rejected.append(Rejection(name=feature.name, reason=fault, feature=feature))
        return not fault

    def _twin_in_words(self, feature: Feature) -> Feature | None:
        return _paraphrase_among(feature, [*self._problem.required, *self.members])

    def _fault_in_values(self, candidate: Candidate) -> str | None:
        feature, values = candidate.feature, self._problem.values
        if feature.code:
            checked = (feature, values, self._problem.select.texts)
            return failure_of(*checked) or sameness_of(*checked)
        usual = values.table(self.screen.texts, [feature]).to_numpy()
        if np.isnan(usual).mean() > 0.5:
            return "the reader could not read it from most texts"
        if candidate.holds_for_shown:
            own = values.table(candidate.shown, [feature]).to_numpy()
            # By rank: a small reader orders texts well, but its 0.5 is no cut.
            if np.mean((own > usual.T) + (own == usual.T) / 2) < _LEAST_GROUNDING:
                return "it does not hold for the texts that it was named from"
        labels = self._problem.label_features
        agreement = correlations(*(self.columns(x, len(usual)) for x in ([feature], labels)))
        return self._gate.fault(feature, np.abs(agreement).max(initial=0))

    def _merge_or_add(self, feature: Feature) -> Feature:
        own = self.columns([feature], len(self.screen))
        for member in (*self._problem.required, *self.members):
            likeness = correlations(own, self.columns([member], len(self.screen)))
            if np.abs(likeness).max(axis=1).min() >= _SAME_COLUMN:
                reason = f"its values are nearly those of {member.name}"
                self.rejected.append(Rejection(name=feature.name, reason=reason, feature=feature))
                return member
        self.members.append(feature)
        return feature


def _paraphrase_among(feature: Feature, others: Sequence[Feature]) -> Feature | None:
    alike = (other for other in others if other.type == feature.type)
    return next((x for x in alike if same_meaning(x.description, feature.description)), None)
