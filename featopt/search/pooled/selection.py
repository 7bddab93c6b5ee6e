"""Stepwise selection of the features that each explain something of their own."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from sklearn.preprocessing import normalize

from featopt.data.task import FEW_LABELS
from featopt.evaluation.association import unit_columns
from featopt.evaluation.residual import Outcomes, Residual, scaled
from featopt.features.built_in import is_built_in
from featopt.features.feature import Feature

MIN_EVIDENCE = 3.0  # a z-score that the luckiest of a hundred candidates seldom reaches
TWIN = 0.6  # a correlation
_SAME_AS_CONTROL = 0.5  # lower, since a column seldom agrees with a text as well as a reader does
_SAME_AS_NAMESAKE = 0.25  # a stronger wording holds for only a part of the control's rows
_EFFECT_LEFT = 0.6  # beside the controls, as a share
_MIN_Z_ALONE = 1.0
_WITHIN = 0.55  # the share of a feature's texts that another holds too, beyond chance
STRONG_EVIDENCE = 2 * MIN_EVIDENCE
_GROWTH_FOR_LATE = 1.1  # of what the list explains
_STYLE_DECIDES = 0.05  # of the label's variance
_LEAD = 1.02  # by which one feature takes another's place
_KEPT_BY_PART = 2 / 3  # of the gain of a feature that spans both ways
_PASSES = 3


@dataclass(frozen=True)
class Selector:
    labels: Outcomes
    blocks: Mapping[Feature, np.ndarray]  # each feature's columns
    broad: Collection[Feature] = ()  # they follow the label itself, or a general mood
    merits: Mapping[Feature, float] = field(default_factory=dict)  # weights on gains
    namesakes: Collection[Feature] = ()  # they share a word with a control's name
    bars: Sequence[float] = ()  # the evidence that each place on the list needs

    def choose(
        self, required: list[Feature], offered: Sequence[Feature], most: int
    ) -> list[Feature]:
        """A broad feature, a text statistic or a word would crowd out the causes, and explain
        less. So those join last, and only for a large gain."""
        late = [x for x in offered if self._is_late(x)]
        chosen = self._stepwise(required, [x for x in offered if x not in late], most)
        added: list[Feature] = []
        for group in ([each for each in late if each in self.broad], late):
            while (room := most - len(added) - 1) >= len(required):
                best = self.best(chosen + added, group)
                if not best or self._too_general(best, chosen + added):
                    break
                # On a full list it takes the last one's place, if that does better.
                before, after = chosen + added, [*chosen[:room], *added, best]
                if self.residual(after).explained <= self.residual(before).explained:
                    break
                chosen, added = chosen[:room], [*added, best]
        return chosen + added

    def on_rows(self, rows: np.ndarray | slice, features: Iterable[Feature]) -> "Selector":
        blocks = {each: self.blocks[each][rows] for each in features}
        return replace(self, labels=self.labels[rows], blocks=blocks)

    def residual(self, features: Sequence[Feature]) -> Residual:
        return Residual(self.labels, *(self.blocks[each] for each in features))

    def promise(self, feature: Feature, chosen: Sequence[Feature]) -> float:
        """1 or more if it could join the list, or take the place of its twin there."""
        block = self.blocks[feature]
        chances = [self.residual(chosen).evidence(block) / MIN_EVIDENCE]
        for twin in (x for x in chosen if self.overlaps(feature, x) or self.overlaps(x, feature)):
            rest = self.residual([x for x in chosen if x != twin])
            to_beat = max(rest.evidence(self.blocks[twin]), MIN_EVIDENCE)
            chances.append(rest.evidence(block) / to_beat)
        return max(chances)

    def likeness(self, one: Feature, other: Feature) -> float:
        """Signs count: a statement and its opposite tell a reader different things."""
        return float((self._units[one].T @ self._units[other]).max(axis=1).min())

    def twins(self, feature: Feature, offered: Sequence[Feature]) -> list[Feature]:
        """The closest first."""
        alike = [x for x in offered if x != feature and self.likeness(feature, x) >= TWIN]
        return sorted(alike, key=lambda twin: -self.likeness(feature, twin))

    def matches(self, rival: Feature, feature: Feature, others: list[Feature]) -> bool:
        """Whether it does about as well beside the `others`, or better."""
        return self.best(others, [rival, feature], holder=rival) is rival

    def _stepwise(self, given: list[Feature], offered: list[Feature], most: int) -> list[Feature]:
        chosen: list[Feature] = []
        for _ in range(_PASSES):
            before = list(chosen)
            while len(given + chosen) < most and (best := self.best(given + chosen, offered)):
                chosen.append(best)
            # Those chosen early were chosen for what later ones may explain better.
            for member in chosen[::-1]:
                others = _without(chosen, [member])
                best = self.best(given + others, offered, member)
                chosen = [best if each is member else each for each in chosen] if best else others
            for member in chosen[::-1]:
                if len(given + chosen) < most:
                    chosen = self._split(member, given, chosen, offered)
            if chosen == before:
                break
        if self.labels.columns.shape[1] <= FEW_LABELS:  # a theme of many classes is meant to span
            for at, member in enumerate(chosen):
                chosen[at] = self._one_way(member, _without(given + chosen, [member]), offered)
        return given + chosen

    def _one_way(self, member: Feature, others: list[Feature], offered: list[Feature]) -> Feature:
        """Beside "a fall in price", "a change in price" only stands in for the rise."""
        inner = [each for each in others if self._is_within(each, member)]
        parts = [
            part
            for part in (offered if inner else [])
            if self._is_within(part, member)
            and not any(self._lean_alike(x, part) or self._is_within(x, part) for x in inner)
        ]
        if not (part := self.best(others, parts)):
            return member
        gains, _ = self.residual(others).strengths([self._scaled[x] for x in (part, member)])
        return part if gains[0] >= _KEPT_BY_PART * gains[1] else member

    def _split(
        self, member: Feature, given: list[Feature], chosen: list[Feature], offered: list[Feature]
    ) -> list[Feature]:
        """A vague feature that spans two causes beats each of them alone, but not both."""
        others = _without(chosen, [member])
        spare = _without(offered, chosen)
        parts = [each for each in spare if self.overlaps(each, member)]
        first = self.best(given + others, parts)
        if not first or not (second := self.best([*given, *others, first], spare)):
            return chosen
        split = [*others, first, second]
        whole, apart = (self.residual(given + x).explained for x in (chosen, split))
        return split if apart > _LEAD * whole else chosen

    def best(
        self, chosen: list[Feature], offered: list[Feature], holder: Feature | None = None
    ) -> Feature | None:
        if not (others := _without(offered, chosen)):
            return None
        left = self.residual(chosen)
        gains, evidence = left.strengths([self._scaled[x] for x in others])
        gains *= [self.merits.get(x, 1) * (_LEAD if x is holder else 1) for x in others]
        for at in np.argsort(-gains.round(6), kind="stable"):
            is_weak = evidence[at] < MIN_EVIDENCE  # as most are, and their reason can wait
            if not (is_weak or self._objection(others[at], chosen, left, evidence[at])):
                return others[at]
        return None

    def why_not(self, feature: Feature, chosen: list[Feature]) -> str | None:
        """What keeps it from joining this list, if there is room."""
        left = self.residual(chosen)
        if twins := self.twins(feature, chosen):
            return f"much like {twins[0].name}"
        if fault := self._objection(feature, chosen, left, left.evidence(self.blocks[feature])):
            return fault
        return self._too_general(feature, chosen) if self._is_late(feature) else None

    def _objection(
        self, feature: Feature, chosen: list[Feature], left: Residual, evidence: float
    ) -> str | None:
        if self._is_control(feature):
            return "it measures a control or a segment again"
        if self.labels.is_one_sided and self._alone.slopes(self._scaled[feature]).max() < 0:
            return "it goes against the focus"
        if evidence < max([MIN_EVIDENCE, *self.bars[: len(chosen) + 1][-1:]]):
            return "what it adds to the list could be luck"
        # A key word and a statement about that word have one name.
        if any(x.name == feature.name or self.likeness(feature, x) >= TWIN for x in chosen):
            return "much like a listed feature"
        if not self._holds_alone(feature, left):
            return "by itself, it does not go with the label"
        if evidence < STRONG_EVIDENCE and self.lies_within(feature, chosen):
            return "it lies within a listed feature"
        return None

    def _is_late(self, feature: Feature) -> bool:
        return feature in self.broad or is_built_in(feature.code)

    def _too_general(self, feature: Feature, chosen: list[Feature]) -> str | None:
        before, after = (self.residual(chosen + x).explained for x in ([], [feature]))
        if feature.code and after - before < _STYLE_DECIDES:
            return "a count of words or marks, which explains little"
        return "a general mood, which adds little" if after < _GROWTH_FOR_LATE * before else None

    def _holds_alone(self, feature: Feature, left: Residual) -> bool:
        """Beside "praises the service", "is about the service" stands in for the complaint. Yet
        the texts with it are like those without it, so it explains nothing to a reader."""
        beside, alone = (x.z_scores(self._scaled[feature]).ravel() for x in (left, self._alone))
        strongest = np.abs(beside).argmax()
        return bool(alone[strongest] * np.sign(beside[strongest]) >= _MIN_Z_ALONE)

    def _is_control(self, feature: Feature) -> bool:
        """A second measure of a control adds to it, since neither is exact, and is no news.
        A cause that is merely common where a control holds keeps its effect beside it."""
        likeness = self._units[feature].T @ self._control_units
        bar = _SAME_AS_NAMESAKE if feature in self.namesakes else _SAME_AS_CONTROL
        if np.abs(likeness).max(axis=1, initial=0).min() < bar:
            return False
        plain = Residual(replace(self.labels, controls=self.labels.controls[:, :0]))
        raw, net = (np.linalg.norm(x.slopes(self._scaled[feature])) for x in (plain, self._alone))
        return bool(net < _EFFECT_LEFT * raw)

    def lies_within(self, feature: Feature, chosen: list[Feature]) -> bool:
        """A reader misses some texts, so a part of a listed cause still adds a little."""
        return any(self.overlaps(feature, each) for each in chosen)

    def _lean_alike(self, feature: Feature, other: Feature) -> bool:
        own, theirs = (self._scaled[x].T @ self.labels.to_explain for x in (feature, other))
        return bool((normalize(own) @ normalize(theirs).T).max() >= TWIN)

    @cached_property
    def _alone(self) -> Residual:
        return self.residual([])

    @cached_property
    def _control_units(self) -> np.ndarray:
        return unit_columns(self.labels.controls)

    @cached_property
    def _units(self) -> dict[Feature, np.ndarray]:
        return {feature: unit_columns(block) for feature, block in self.blocks.items()}

    @cached_property
    def _scaled(self) -> dict[Feature, np.ndarray]:
        return {feature: scaled(block) for feature, block in self.blocks.items()}

    def overlaps(self, feature: Feature, other: Feature) -> bool:
        """Whether it mostly holds where the other does, and leans the same way."""
        if not feature.type == other.type == "bool":
            return self.likeness(feature, other) >= TWIN
        return self._is_within(feature, other) and self._lean_alike(feature, other)

    def _is_within(self, feature: Feature, other: Feature) -> bool:
        if not feature.type == other.type == "bool":
            return False
        own, theirs = self._scaled[feature][:, 0], self._scaled[other][:, 0]
        return bool(own @ theirs / len(own) > _WITHIN * -own.min() * theirs.max())


def _without(features: Sequence[Feature], others: Sequence[Feature]) -> list[Feature]:
    """By a set, since comparing features one by one would take most of a long list's time."""
    taken = set(others)
    return [each for each in features if each not in taken]
