"""Every trial's features in one place: how far each is read, and which are on the list."""

from collections.abc import Iterator, Sequence

import numpy as np

from featopt.data.fields import in_each_field
from featopt.data.splits import folds
from featopt.data.task import FEW_LABELS
from featopt.evaluation.association import correlations, unit_columns
from featopt.evaluation.linear import out_of_fold, to_log_odds
from featopt.features.built_in import is_built_in
from featopt.features.encoding import DEFAULT_CUT
from featopt.features.feature import Feature
from featopt.features.statistics import statistics_for
from featopt.features.tool_use import COUNTS
from featopt.features.words import stems
from featopt.readers.entailment import EntailmentReader
from featopt.readers.value_source import Reads
from featopt.search.base import Discovery, Problem
from featopt.search.pooled.admission import Admission, Candidate
from featopt.search.pooled.exact_first import tool_steps
from featopt.search.pooled.fidelity import citation_fault, fidelity_fault
from featopt.search.pooled.key_words import strongest_key_words
from featopt.search.pooled.leak_gate import CLOSE_AGREEMENT, LeakGate, is_theme
from featopt.search.pooled.parameters import PooledParameters
from featopt.search.pooled.selection import Selector
from featopt.search.pooled.stand_in import PassageStandIn, RowStandIn, StandIn, grow
from featopt.search.pooled.training_rows import TrainingRows

# The promise that takes a candidate past each rung. Few reads understate it.
_BARS = (0.55, 0.8)
_RARE, _NEARLY = 0.03, 2.0  # a share of the rows, and a z-score
_BROAD_SHARE, _MOST = 0.4, 0.5  # of the rows on its side of the label
_LOOSE_AGREEMENT = 0.7
# A reader takes "decides to leave" for "will not return", so the texts' own wording is preferred.
_MERIT_UNSEEN = 0.85
_MOODS = [
    Feature(name="is_displeased", description="The writer is displeased."),
    Feature(name="is_pleased", description="The writer is pleased."),
]


class Pool:
    def __init__(
        self,
        in_full: Problem,
        settings: PooledParameters,
        gate: LeakGate,
        rows: TrainingRows,
        bars: np.ndarray,
    ) -> None:
        problem = in_full.drafted
        self._problem, self._settings, self.gate = problem, settings, gate
        self.rows, self.admission = rows, Admission(problem)
        # The user's own features come first on the list, and are no discoveries.
        self._bars = [*bars[:1]] * len(problem.required) + [*bars[: settings.n_features]]
        n_screened = min(
            max(settings.screen_rows, 2 * len(problem.select.target.poles)), len(problem.select)
        )
        # The select rows come class by class in turn, so their start is as even as the whole.
        self.screening_rows = problem.select.take(range(n_screened))
        least = settings.screen_rows
        self._rungs = (least, 2 * least, max(settings.select_rows, 2 * least))
        judge, self._second_reader = problem.evaluator.judge, None
        if problem is not in_full:
            self._second_reader = in_full.values
        # A chat model may well read better than the judge does, so only its peers are checked.
        elif judge and problem.needs_statements:
            second = EntailmentReader(judge, settings.windows, problem.embed)
            self._second_reader = problem.values.beside(second)
        self.places = settings.places_for_statements(len(problem.required))
        self.members: list[Feature] = []
        self.chosen: list[Feature] = []  # with the user's own; each was read in full and checked
        self._agreements: dict[Feature, float] = {}  # of those past the last rung
        self.broad: set[Feature] = set()
        self._unseen: set[Feature] = set()  # written by a model that saw no text
        self.unconfirmed: dict[Feature, str] = {}  # by the second reader, and why
        self.stand_ins: dict[Feature, StandIn] = {}
        self._climbed: dict[Feature, int] = {}  # rungs
        self._examined: set[Feature] = set()  # by the leak gate
        self._checked: set[Feature] = set()

    @property
    def selector(self) -> Selector:
        blocks = {feature: each.values for feature, each in self.stand_ins.items()}
        weight = self._settings.score_weight
        merits = {x: weight + (1 - weight) * self.gate.interpretability([x]) for x in self.members}
        # Of two wordings of a cause, the one that takes on more of the mood predicts better.
        for feature, agreement in self._agreements.items():
            merits[feature] = merits.get(feature, 1) * np.sqrt(1.01 - agreement**2)
        for feature in self._unseen & set(merits):
            merits[feature] *= _MERIT_UNSEEN
        names = stems(" ".join(each.name for each in self._problem.spec.controls))
        namesakes = {x for x in blocks if names and names & stems(x.description)}
        return Selector(self.rows.labels, blocks, set(self.broad), merits, namesakes, self._bars)

    @property
    def narrow(self) -> list[Feature]:
        """What a broad feature explains is still open to the causes within it."""
        return [each for each in self.chosen if each not in self.broad]

    @property
    def near_misses(self) -> list[Feature]:
        """Rare ones, the most promising first."""
        selector, narrow = self.selector, self.narrow
        left = selector.residual(narrow)
        rare = [x for x in self.members if np.nanmean(self.stand_ins[x].values) < _RARE]
        evidence = {x: left.evidence(selector.blocks[x]) for x in rare if x not in self.chosen}
        near = [
            x for x in evidence if evidence[x] >= _NEARLY and not selector.lies_within(x, narrow)
        ]
        return sorted(near, key=lambda each: -evidence[each])

    @property
    def passages_found(self) -> dict[Feature, np.ndarray]:
        """A mask for each narrow feature on the list that is read by passage."""
        own = {feature: self.stand_ins[feature] for feature in self.narrow}
        return {x: y.scores > DEFAULT_CUT for x, y in own.items() if isinstance(y, PassageStandIn)}

    def start(self, earlier: Discovery | None) -> None:
        """With the user's features, and what a finished search admitted and they still allow."""
        problem = self._problem
        for feature in problem.required:
            self._stand_in_for(Candidate(feature, is_of_whole_text=not problem.needs_statements))
        grow([self.stand_ins[x].growth(self._rungs[-1]) for x in problem.required], problem.values)
        self.chosen = list(problem.required)
        if earlier:
            self.admission.rejected += earlier.rejected
            taken = {each.name for each in problem.required}
            known = [
                x for x in earlier.candidates if not is_built_in(x.code) and x.name not in taken
            ]
            allowed = problem.exclusions(known, self.admission.rejected)
            self._add([Candidate(x, is_of_whole_text=x.question != x.description) for x in allowed])
            self.settle()

    def offer(self, candidates: Sequence[Candidate]) -> list[Feature]:
        """The members that these became. Each is read for as long as it shows promise."""
        admitted = self.admission.admit(candidates, self.members)
        self._add(admitted)
        self._climb([each.feature for each in admitted])
        self._choose()
        return [each.feature for each in admitted if each.feature in self.members]

    def settle(self) -> None:
        """Look again at those that were read little: a weak cause shows once the strong are in."""
        self._choose()
        self._climb(list(self.members))
        self._choose()

    def choose_unchecked(self) -> None:
        """For a search that must stop with an empty list: the best that passed the leak gate."""
        if len(self.chosen) == len(self._problem.required):
            honest = [x for x in self.members if x in self._examined and x not in self.unconfirmed]
            self.chosen = self._selected(honest)

    def passes_checks(self, feature: Feature) -> bool:
        """Those of a listed feature, for which it is read as far as one."""
        while feature in self.members and feature not in self._checked:
            self._advance([feature])
        return feature in self.members and feature not in self.unconfirmed

    def predictive_statistics(self) -> list[Feature]:
        """They cost no read. They stay out of the search, lest one hide why it works."""
        problem, most = self._problem, self._settings.text_statistics
        taken = {feature.name for feature in problem.required}
        counts = [
            *statistics_for(problem.spec.languages.texts),
            *COUNTS * bool(tool_steps(problem)),
        ]
        offered = in_each_field(counts, problem.spec.fields)
        offered = [x for x in offered if most and x.name not in taken]
        if most and not self._settings.key_words:
            words = strongest_key_words(problem, self.rows, most, taken)
            offered += in_each_field(words, problem.spec.fields)
        for feature in offered:
            self._stand_in_for(Candidate(feature))
        self._raise(offered)
        return problem.exclusions(self.selector.choose([], offered, most), self.admission.rejected)

    def score(self, features: list[Feature]) -> float:
        """By the user's metric, of these alone, on the stand-ins' values for the select rows."""
        select = self._problem.select
        values = np.hstack([self.stand_ins[x].values for x in features])[self.rows.places(select)]
        outputs = out_of_fold(values, select, folds(select))
        return self._problem.evaluator.score(select.targets, outputs, select.weights)

    def _selected(self, offered: list[Feature]) -> list[Feature]:
        return self.selector.choose(self._problem.required, offered, self.places)

    def _add(self, candidates: Sequence[Candidate]) -> None:
        for candidate in candidates:
            self._stand_in_for(candidate)
        self._raise(features := [each.feature for each in candidates])
        self.members += features
        self._unseen.update(each.feature for each in candidates if not each.shown)

    def _stand_in_for(self, candidate: Candidate) -> None:
        feature, rows, evaluator = candidate.feature, self.rows, self._problem.evaluator
        if feature.code or feature.type != "bool" or candidate.is_of_whole_text:
            order = rows.places(self._problem.select)
            self.stand_ins[feature] = RowStandIn(feature, rows.data.texts, order, evaluator)
        else:
            self.stand_ins[feature] = PassageStandIn(
                feature, rows.passages, evaluator, candidate.passages
            )

    def _raise(self, features: list[Feature]) -> None:
        grow(map(self._rise, features), self._problem.values)

    def _rise(self, feature: Feature) -> Iterator[Reads]:
        rung = self._climbed.get(feature, 0)
        yield from self.stand_ins[feature].growth(self._rungs[rung])
        if rung + 1 == len(self._rungs) and not feature.code:
            yield self._as_read(feature), self._compared_on(feature)
            self._agreements[feature] = self._agreement(feature)
            # The scores of a specific complaint follow the mood too, but it holds for few texts.
            if self._agreements[feature] >= CLOSE_AGREEMENT and self._holds(feature, _BROAD_SHARE):
                self.broad.add(feature)
        self._climbed[feature] = rung + 1

    def _holds(self, feature: Feature, share: float) -> bool:
        """Whether for as many rows as that share of those on its side of the label."""
        values, labels = self.stand_ins[feature].values, self.rows.labels.columns
        on_its_side = labels @ (labels.T @ unit_columns(values)) > 0
        return feature.type != "bool" or np.nanmean(values) >= share * on_its_side.mean()

    def _climb(self, features: list[Feature]) -> None:
        for rung, bar in enumerate(_BARS, 1):
            selector = self.selector
            waiting = [
                each for each in features if self._climbed[each] == rung and each in self.members
            ]
            promises = {each: selector.promise(each, self.narrow) / bar for each in waiting}
            self._raise(self._honest([each for each in waiting if promises[each] >= 1]))

    def _honest(self, features: list[Feature]) -> list[Feature]:
        """The leak gate costs more than the first reads, so only the promising go before it."""
        # A count of words or marks cannot restate a label, though the judge often says it does.
        new = [each for each in features if not each.code and each not in self._examined]
        self.gate.examine(new)
        self._examined.update(new)
        for feature in new:
            if not self.admission.passes(feature, self._leak(feature)):
                self.members.remove(feature)
        return [each for each in features if each in self.members]

    def _choose(self) -> None:
        """Only a feature that is about to be listed is worth the last reads and the checks."""
        while True:
            best = self._selected([each for each in self.members if each not in self.unconfirmed])
            new = [x for x in best[len(self._problem.required) :] if x not in self._checked]
            if not new:
                break
            self._advance(new)
        # Where the second reader confirms nothing at all, a flagged list is better than none.
        is_blind = self._checked <= set(self.unconfirmed)
        self.chosen = self._selected(list(self.unconfirmed)) if is_blind else best

    def _advance(self, features: list[Feature]) -> None:
        """By one step on the way to the list."""
        honest = self._honest(features)
        rising = [each for each in honest if self._climbed[each] < len(self._rungs)]
        self._raise(rising)
        for feature in (each for each in honest if each not in rising):
            self._check(feature)

    def _check(self, feature: Feature) -> None:
        if not feature.code:
            if not self.admission.passes(feature, self._fault(feature)):
                self.members.remove(feature)
                return
            found_in, second = self.stand_ins[feature].found_in, self._second_reader
            if second and (fault := fidelity_fault(self._as_read(feature), found_in, second)):
                self.unconfirmed[feature] = fault
        self._checked.add(feature)

    def _fault(self, feature: Feature) -> str | None:
        if not self._problem.needs_statements:  # an entailment model always answers
            values = self._problem.values.table(self.screening_rows.texts, [feature])
            if values.isna().to_numpy().mean() > 0.5:
                return "the reader could not read it from most texts"
        misread = citation_fault(feature, self.stand_ins[feature].found_in)
        return misread or self._leak(feature, self._agreements[feature])

    def _leak(self, feature: Feature, agreement: float = 0) -> str | None:
        if feature.type == "bool" and is_theme(self.stand_ins[feature].values, self.rows.labels):
            return None
        fault = self.gate.fault(feature, agreement)
        return None if fault and self._is_unlike_label(feature) else fault

    def _is_unlike_label(self, feature: Feature) -> bool:
        """The judge takes "greets someone" for "is polite". But most polite texts do not, and
        its scores are not those from asking for the label."""
        if not self._problem.label_features or self.gate.label_named(feature):
            return False
        bar = CLOSE_AGREEMENT if self.gate.only_implies_label(feature) else _LOOSE_AGREEMENT
        return not self._holds(feature, _MOST) and self._agreement(feature) < bar

    def _agreement(self, feature: Feature) -> float:
        """How closely its scores follow those from asking the reader for the label, or a mood."""
        if not (texts := self._compared_on(feature)):
            return 0
        asked = ([self._as_read(feature)], self._problem.label_features + _MOODS)
        own, labels = (self._scores(texts, each) for each in asked)
        return np.abs(correlations(own, labels)).max(initial=0)

    def _compared_on(self, feature: Feature) -> list[str]:
        """Passages, where it can be: in a whole text, every cause takes on some of the mood."""
        if len(self._problem.select.target.classes) > FEW_LABELS:  # no mood tells so many apart
            return []
        texts, passages = self.screening_rows.texts, self.rows.passages.texts
        is_on_passages = isinstance(self.stand_ins[feature], PassageStandIn)
        return passages[:: max(len(passages) // len(texts), 1)] if is_on_passages else texts

    def _as_read(self, feature: Feature) -> Feature:
        is_on_passages = isinstance(self.stand_ins[feature], PassageStandIn)
        return self._problem.plain(feature) if is_on_passages else feature

    def _scores(self, texts: list[str], features: list[Feature]) -> np.ndarray:
        """Raw, since the texts are too few to compare rare features by their values."""
        raw = self._problem.values.table(texts, features).to_numpy()
        is_number = any(each.type in ("int", "float") for each in features)
        return raw if is_number else to_log_odds(raw)
