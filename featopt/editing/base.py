"""What every edit shares: the stored settings, and fitting and scoring anew."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from featopt.engines.helper_models import NONE, Embedder, open_helper
from featopt.errors import FeatoptError, InputError, ModelError
from featopt.evaluation.cuts import cut_from_scores
from featopt.evaluation.holdout import PLACEBO
from featopt.evaluation.metrics import Metric, choose_metric
from featopt.features.encoding import DEFAULT_CUT, all_columns, is_scored
from featopt.features.feature import Feature
from featopt.fitted.rationales import with_rationales
from featopt.fitted.record import RunRecord
from featopt.fitted.rows import Rows
from featopt.fitted.run_folder import count_look
from featopt.fitted.state import State
from featopt.pipeline.config import METHODS
from featopt.pipeline.final_model import Fitter, by_position, model_notes
from featopt.pipeline.surrogates import Scored, with_surrogates
from featopt.readers.calibration import Calibration, entailment_cut
from featopt.readers.entailment import EntailmentReader
from featopt.readers.value_source import ValueSource
from featopt.runtime import context, progress
from featopt.runtime.budget import Budget, Meter
from featopt.runtime.cost import Cost
from featopt.search.base import Method


@dataclass(frozen=True)
class Change:
    in_words: list[str]
    raw: pd.DataFrame
    cuts: dict[str, float]
    rows: Rows
    notes: list[str]
    newly_read: list[Feature]  # nothing that was known of these still holds
    source: Any = None  # that read them


class Editor:
    """Makes a new state from one that it leaves as it was."""

    def __init__(self, state: State, scoring: str | Callable[..., float] | None) -> None:
        if state.rows is None or state.record.brief is None:
            raise InputError(
                "This result does not hold its rows, so it cannot be fitted again. Call "
                "featopt.optimize with your data, and the features to keep as `features`."
            )
        self.state, self.record, self.rows = state, state.record, state.rows
        self.spec = state.record.brief
        if not (state.live.settings or self.record.method in METHODS):
            raise InputError(f"A benchmark's result by {self.record.method} cannot be edited.")
        self.settings = state.live.settings or self._stored_settings()
        self.metric = self._metric(scoring)
        self.cost, self.started = Cost(), time.monotonic()
        self.meter = Meter(Budget(), self.cost)

    def _stored_settings(self) -> Method:
        """A setting that is newer than the result follows its effort."""
        stored = METHODS[self.record.method](**self.record.settings)
        return stored.at_effort(self.record.effort, None, self.rows.fit.texts)

    @cached_property
    def cuts(self) -> dict[str, float]:
        """A result from before there were cuts gets them when it is fitted again."""
        if self.record.cuts is not None or not self.record.reader.is_soft:
            return self.record.cuts or {}
        features, raw = self.state.features, self.state.raw_on(self.rows)
        is_chat = self.record.reader.kind != EntailmentReader.kind
        if is_chat and self.state.needs_reader:
            with suppress(FeatoptError):  # dropping a feature has never needed the reader
                calibration = self.calibration(ValueSource(self.state.reader(), self.cost), [])
                return calibration.cuts(features, self.rows.fit.texts, raw)
        rule = cut_from_scores if is_chat else entailment_cut
        return {x.name: rule(raw[x.name].to_numpy()) for x in features if is_scored(x)}

    def calibration(self, source: Any, notes: list[str]) -> Calibration:
        judge = open_helper("judge", self.record.helpers.get("judge"), notes)
        return Calibration(source, judge, notes)

    def embedder(self, notes: list[str]) -> Embedder | None:
        if (name := self.record.helpers.get("embedder", NONE)) != NONE:
            try:
                return self.state.reader.embedder(name)
            except ModelError as error:
                notes.append(f"Sentence embeddings are not used. {error}")
        return None

    @contextmanager
    def working(self) -> Iterator[None]:
        with (
            progress.display(verbose=self.state.live.verbose),
            context.using(meter=self.meter),
        ):
            yield

    def cuts_of(self, features: list[Feature]) -> dict[str, float]:
        names = {each.name for each in features}
        return {name: cut for name, cut in self.cuts.items() if name in names}

    def _metric(self, scoring: str | Callable[..., float] | None) -> Metric:
        if scoring is None and self.state.live.metric:
            return self.state.live.metric
        if scoring is None and self.spec.scoring is None:
            raise InputError(
                "Your own scorer was not saved with this result. Pass it as `scoring`."
            )
        is_weighted = self.rows.fit.weights is not None
        return choose_metric(scoring or self.spec.scoring, self.record.target, is_weighted)

    def _with_surrogates(self, change: Change, record: RunRecord) -> Scored:
        same = {x.name for x in record.discovery.features if x not in change.newly_read}
        kept = Scored(
            change.raw,
            change.rows,
            {name: each for name, each in record.surrogates.items() if name in same},
            # An encoder copies its reader's faults.
            {x: y for x, y in record.reliability.items() if x in same or record.distilled},
        )
        if not (isinstance(change.source, ValueSource) and self.settings.has_surrogates):
            return kept
        embed = self.embedder(change.notes)
        return with_surrogates(kept, change.newly_read, change.cuts, change.source, embed)

    def after(self, change: Change, state: State, **updates: Any) -> State:
        """`state` says how the new result reads, and `updates` are fields of its record."""
        record, live = state.record.model_copy(update=updates), state.live
        features, spec = record.discovery.features, record.brief or self.spec
        fitter = Fitter.of(
            self.settings, self.metric, record.seed, record.class_shares, record.focus
        )
        known = max(live.looks, record.holdout.looks if record.holdout else 0)
        live.looks = count_look(live.folder, record, known) if live.folder else known + 1
        scored = self._with_surrogates(change, record)
        change = replace(change, raw=scored.raw, rows=scored.rows)
        fitted, hybrid = fitter(
            features, change.raw, change.cuts, change.rows, live.looks, were_chosen=True
        )
        n_classes = len(record.classes)
        outdated = list(model_notes(self.state.features, self.spec.required, n_classes))
        notes = [note for note in record.notes if note not in outdated]
        notes += [*change.notes, *model_notes(features, spec.required, n_classes)]
        unchanged = all_columns([each for each in features if each not in change.newly_read])
        unchanged = [
            x for x in unchanged if change.cuts.get(x, DEFAULT_CUT) == self.record.cut_of(x)
        ]
        if self.record.cuts is None and PLACEBO not in change.rows.baselines:
            notes.append(
                "This comes from a result of an older kind, so no placebo tested its reader."
            )
        record = record.with_reviews({x: y for x, y in record.reviews.items() if x in unchanged})
        changed = {
            "edits": record.edits + change.in_words,
            "rows": record.rows | change.rows.counts(),
            "notes": list(dict.fromkeys(notes)),
        }
        state = replace(
            state,
            record=record.model_copy(update=fitted | changed | scored.fields),
            raw=by_position(change.raw, change.rows),
            rows=change.rows,
            hybrid=hybrid,
        )
        state = with_rationales(state, change.newly_read, self.cost)
        self.cost.seconds = round(time.monotonic() - self.started, 1)
        cost = record.cost + self.cost
        return replace(state, record=state.record.model_copy(update={"cost": cost}))
