"""Looks through all that a search proposed for the causes that its list lacks."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from featopt.bench.judging import listed, without_rows
from featopt.bench.losses import Attempt, CauseTrace
from featopt.bench.rows import Task
from featopt.bench.truth import MIN_CORRELATION, RELATED, Recovery, Truth
from featopt.engines.base import Entailment
from featopt.features.encoding import apply_cuts
from featopt.features.feature import Feature
from featopt.readers.calibration import Calibration
from featopt.readers.value_source import ValueSource
from featopt.search.base import Discovery
from featopt.search.pooled.trace import ExampleSet

_FEWEST_HOLDING = 3  # texts of an example set
# Every candidate is read in draft on this many test rows with each lost cause, and on some others.
_SCREENED_WITH, _SCREENED_OTHERS = 12, 24
_READ_IN_FULL = {"unchosen": 2, "rejected": 1}  # for each lost cause
_NOT_ADMITTED = "it did not fit its example set, or another wording read the same"


def held_by(marks: pd.DataFrame) -> list[str]:
    """The attributes that an example set holds: those of at least half of its labelled texts."""
    return list(marks.columns[(marks.mean() >= 0.5) & (marks.sum() >= _FEWEST_HOLDING)])


@dataclass(frozen=True)
class Tracer:
    task: Task
    example_sets: list[ExampleSet]
    source: ValueSource  # whose reads are no part of the cell's cost
    judge: Entailment | None

    def fields(self, discovery: Discovery, found: Recovery) -> dict[str, Any]:
        """Those of an Outcome."""
        lost = [name for name in self._truth.causes if name not in found.causes]
        fates = self._fates(discovery)
        attempts: dict[str, list[Attempt]] = {name: [] for name in self._truth.attributes}
        for feature in self._worth_reading(fates, lost) if lost else ():
            attribute, attempt = self._attempt(feature, *fates[feature])
            attempts[attribute] += [attempt] * (attempt.at_best_cut >= RELATED)
        held = self._held()
        traces = {
            name: CauseTrace(
                example_sets=held.count(name), attempt=max(attempts[name], key=_reach, default=None)
            )
            for name in lost
        }
        features = [listed(each, self.task) for each in discovery.features]
        return {"traces": traces, "features": features, "leaks_were_checked": False}

    @property
    def _truth(self) -> Truth:
        assert self.task.truth is not None
        return self.task.truth

    def _held(self) -> list[str]:
        assert self.task.training_truth is not None
        marks = self.task.training_truth.marks.set_axis(self.task.train.texts)
        shown = {frozenset(each.texts) for each in self.example_sets}
        return [name for texts in shown for name in held_by(marks[marks.index.isin(texts)])]

    def _fates(self, discovery: Discovery) -> dict[Feature, tuple[str, str]]:
        """Each wording once, with how far it got and why. Two may have had one name."""
        stages: list[tuple[Iterable[Feature], str, str]] = [
            *((each.proposed, "rejected", _NOT_ADMITTED) for each in self.example_sets),
            *(([x.feature], "rejected", x.reason) for x in discovery.rejected if x.feature),
            (discovery.candidates, "unchosen", ""),
            (discovery.features, "listed", ""),
        ]
        latest = {x.description: (x, fate, why) for own, fate, why in stages for x in own}
        return {
            feature.model_copy(update={"name": f"candidate_{number}"}): (fate, why)
            for number, (feature, fate, why) in enumerate(latest[x] for x in sorted(latest))
        }

    def _worth_reading(
        self, fates: dict[Feature, tuple[str, str]], lost: list[str]
    ) -> list[Feature]:
        """The listed ones, and the few others that look most like each lost cause."""
        marks, texts = self._truth.marks, self.task.test.texts
        with_cause = (np.flatnonzero(marks[name] == 1)[:_SCREENED_WITH] for name in lost)
        rows = np.unique(np.concatenate([np.arange(len(texts))[:_SCREENED_OTHERS], *with_cause]))
        sample = Truth(self._truth.attributes, marks.iloc[rows])
        wanted = [x for x in fates if fates[x][0] == "listed"]
        if not (others := [x for x in fates if x not in wanted]):
            return wanted
        raw = self.source.draft.table([texts[row] for row in rows], others, "Tracing causes")
        likeness = {x: sample.likeness(raw[x.columns].to_numpy()) for x in others}
        for name in lost:
            related = [x for x in others if likeness[x][name] >= RELATED]
            related.sort(key=lambda each: -likeness[each][name])
            for fate, most in _READ_IN_FULL.items():
                wanted += [x for x in related if fates[x][0] == fate][:most]
        return list(dict.fromkeys(wanted))

    def _attempt(self, feature: Feature, fate: Any, reason: str) -> tuple[str, Attempt]:
        """With the attribute that it matches best."""
        texts = self.task.test.texts
        raw = self.source.table(texts, [feature], "Tracing causes")
        cuts = Calibration(self.source, self.judge, []).cuts([feature], texts, raw)
        as_cut = self._truth.likeness(apply_cuts([feature], raw, cuts).to_numpy())
        scores = raw.fillna(0).to_numpy()
        every_cut = np.hstack([x[:, None] > np.unique(x) for x in scores.T]).astype(float)
        at_best = np.maximum(self._truth.likeness(every_cut), as_cut)
        attribute = (as_cut if as_cut.max() >= RELATED else at_best).idxmax()
        return attribute, Attempt(
            statement=without_rows(feature, self.task),
            correlation=as_cut[attribute],
            at_best_cut=at_best[attribute],
            fate=fate,
            reason=reason,
        )


def _reach(attempt: Attempt) -> tuple[bool, bool, float]:
    is_read = attempt.correlation >= MIN_CORRELATION and attempt.fate != "listed"
    return is_read, is_read and attempt.fate == "unchosen", attempt.at_best_cut
