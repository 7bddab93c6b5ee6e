"""Every trial's features in one place: which get in, how far they are read, and which are kept."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from featopt.evaluation.association import correlations
from featopt.evaluation.linear import to_log_odds
from featopt.evaluation.selection import most_promising
from featopt.features.encoding import is_scored
from featopt.features.feature import Feature, Rejection
from featopt.features.naming import unused_name
from featopt.features.statistics import TEXT_STATISTICS
from featopt.readers.value_source import ValueSource
from featopt.runtime.budget import Stop
from featopt.search.base import Discovery, Problem
from featopt.search.pooled.fidelity import confirmed_values, fidelity_fault
from featopt.search.pooled.leak_gate import CLOSE_AGREEMENT, LeakGate
from featopt.search.pooled.selection import Selector
from featopt.search.toolmaking import failure_of, sameness_of
from featopt.search.wording import same_meaning, wording_fault

_SAME_COLUMN, _SAME_SCORES = 0.95, 0.85
_MIN_GROUNDING = 0.7
_LABELS_MOOD = 0.91  # the correlation of a feature's scores with asking for the label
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
        self._problem, self.gate, self._second_reader = problem, gate, second_reader
        screen_rows = max(screen_rows, 2 * len(problem.select.target.poles))
        # The select rows come class by class in turn, so their start is as even as the whole.
        self.screening_rows = problem.select.take(range(min(screen_rows, len(problem.select))))
        self.members: list[Feature] = []
        self.rejected: list[Rejection] = []
        self.unconfirmed: set[Feature] = set()  # kept only since none was confirmed
        self._confirmed_once = False
        self.broad: set[Feature] = set()  # finalists whose scores follow the label's closely

    def warm_start(self, earlier: Discovery) -> None:
        """Start with what a finished search admitted, less what the user has since overruled."""
        self.rejected, taken = list(earlier.rejected), {x.name for x in self._problem.required}
        members = [
            x for x in earlier.candidates if x not in TEXT_STATISTICS and x.name not in taken
        ]
        self.members = self._problem.exclusions(members, self.rejected)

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
        wanted = self._problem.exclusions([each.feature for each in fresh], self.rejected)
        fresh = [each for each in fresh if each.feature in wanted]
        # A count of words or marks cannot restate a label, though the judge often says it does.
        asked = [each.feature for each in fresh if not each.feature.code]
        self.gate.examine(asked)
        leaks = [each for each in asked if not self._passes(each, self.gate.fault(each))]
        fresh = [each for each in fresh if each.feature not in leaks]
        with suppress(Stop):  # together, in full batches; or below, as many as a budget allows
            if unread := [each for each in asked if each not in leaks]:
                self._scores(self._problem.label_features)
                self._scores(unread)

        admitted = [self._twin_in_words(each.feature) for each in known]
        for candidate in fresh:
            if self._passes(candidate.feature, self._fault_in_values(candidate)):
                admitted.append(self._merge_or_add(candidate.feature))
        return list(dict.fromkeys(filter(None, admitted)))

    def choose(self, n_features: int) -> list[Feature]:
        """The user's features and the best of the pool.

        The label's own mood predicts better than any one of its causes, and explains nothing. So
        it competes only where it beats them together.
        """
        problem = self._problem
        select, required = problem.select, problem.required
        moods = [each for each in self.members if self._agreement(each) >= _LABELS_MOOD]
        running = [each for each in self.members if each not in moods]
        finalists = self._finalists(running, n_features - len(required))
        chosen = self._choose_among(finalists, n_features)
        selector = Selector(problem.evaluator, select)
        if rival := selector.add_by_gain(self._finalists(moods, 1), required, 1):
            alone = problem.evaluator.cross_validated(required + rival, select)
            if not chosen or alone > problem.evaluator.cross_validated(chosen, select):
                return self._choose_among(finalists + rival, n_features)
        return chosen

    def choose_on_screening_rows(self, n_features: int) -> list[Feature]:
        """From the values that every member already has."""
        required = self._problem.required
        selector = Selector(self._problem.evaluator, self.screening_rows)
        return required + selector.add_by_gain(self.members, required, n_features - len(required))

    def columns(self, features: Sequence[Feature], rows: int) -> np.ndarray:
        """The linear model's inputs for the first select rows."""
        return self._problem.evaluator.inputs(features, self._problem.select.texts[:rows])

    def _choose_among(self, finalists: list[Feature], n_features: int) -> list[Feature]:
        problem, second = self._problem, self._second_reader
        checked = [x for x in finalists if not x.code and x not in self.unconfirmed]
        values = {
            x: confirmed_values(x, problem.select, problem.evaluator, second)
            for x in checked
            if second
        }
        broad = [each for each in finalists if self._agreement(each) >= CLOSE_AGREEMENT]
        self.broad.update(broad)
        selector = Selector(problem.evaluator, problem.select, values=values)
        return selector.narrow_first(problem.required, finalists, broad, n_features)

    def _finalists(self, running: list[Feature], room: int) -> list[Feature]:
        """Only a shortlist is read on more rows."""
        problem, rows = self._problem, len(self.screening_rows)
        select = problem.select
        for multiple, more_rows in zip(_SHORTLISTS, (len(select) // 2, len(select)), strict=True):
            first = select.take(range(rows))
            blocks, kept = Selector(problem.evaluator, first).blocks_of(running, problem.required)
            places = most_promising(blocks, kept, first, round(multiple * room))
            running, rows = [running[at] for at in places], max(rows, more_rows)
        return self._confirmed(running)

    def _agreement(self, feature: Feature) -> float:
        """How closely its scores follow those from asking the reader for the label itself."""
        if feature.code:
            return 0
        labels = self._scores(self._problem.label_features)
        return np.abs(correlations(self._scores([feature]), labels)).max(initial=0)

    def _scores(self, features: list[Feature]) -> np.ndarray:
        """Raw, on the screen rows, which are too few to compare rare features by their values."""
        raw = self._problem.values.table(self.screening_rows.texts, features).to_numpy()
        is_number = any(each.type in ("int", "float") for each in features)
        return raw if is_number else to_log_odds(raw)

    def _confirmed(self, finalists: list[Feature]) -> list[Feature]:
        """Those that the second reader confirms or, if it has confirmed none, all of them."""
        if self._second_reader is None:
            return finalists
        rows, values = self._problem.select, self._problem.values
        values.table(rows.texts, finalists)  # together, in full batches
        asked = [each for each in finalists if not each.code]
        faults = {x: fidelity_fault(x, rows, values, self._second_reader) for x in asked}
        if faults and all(faults.values()) and not self._confirmed_once:
            self.unconfirmed |= set(faults)
            return finalists
        self._confirmed_once |= bool(faults)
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
        usual = values.table(self.screening_rows.texts, [feature]).to_numpy()
        if np.isnan(usual).mean() > 0.5:
            return "the reader could not read it from most texts"
        if candidate.holds_for_shown:
            own = values.table(candidate.shown, [feature]).to_numpy()
            # By rank: a small reader orders texts well, but its 0.5 is no cut.
            if np.mean((own > usual.T) + (own == usual.T) / 2) < _MIN_GROUNDING:
                return "it does not hold for the texts that it was named from"
        return self.gate.fault(feature, self._agreement(feature))

    def _merge_or_add(self, feature: Feature) -> Feature:
        """Signs count: a statement and its opposite tell a reader different things."""
        own = self.columns([feature], len(self.screening_rows))
        for member in (*self._problem.required, *self.members):
            likeness = correlations(own, self.columns([member], len(self.screening_rows)))
            if likeness.max(axis=1).min() >= _SAME_COLUMN and self._ranks_alike(feature, member):
                reason = f"its values are nearly those of {member.name}"
                self.rejected.append(Rejection(name=feature.name, reason=reason, feature=feature))
                return member
        self.members.append(feature)
        return feature

    def _ranks_alike(self, feature: Feature, member: Feature) -> bool:
        """Two rare features can hold for the same one or two screen rows by chance."""
        if not (is_scored(feature) and is_scored(member)):
            return True
        return correlations(self._scores([feature]), self._scores([member])).item() >= _SAME_SCORES


def _paraphrase_among(feature: Feature, others: Sequence[Feature]) -> Feature | None:
    alike = (other for other in others if other.type == feature.type)
    return next((x for x in alike if same_meaning(x.description, feature.description)), None)
