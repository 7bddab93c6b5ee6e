"""Changing a finished result: editing its features, or searching on."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import dspy
import pandas as pd

from featopt.data.task import TaskSpec
from featopt.engines.connect import ModelSource
from featopt.engines.helpers import open_helper, reopen_helpers
from featopt.errors import FeatoptError, InputError
from featopt.evaluation.cuts import cut_from_scores
from featopt.evaluation.holdout import PLACEBO
from featopt.evaluation.metrics import Metric, choose_metric
from featopt.features.encoding import DEFAULT_CUT, all_columns, is_scored
from featopt.features.feature import Feature, Rejection
from featopt.features.naming import check_features
from featopt.fitted.rationales import with_rationales
from featopt.fitted.rows import Rows
from featopt.fitted.state import State
from featopt.pipeline.final_model import Fitter, by_position, model_notes
from featopt.pipeline.final_reads import STOPPED_EARLY, search_and_read
from featopt.pipeline.job import METHODS, check_can_hold, whole_number
from featopt.pipeline.models import resolve_models
from featopt.readers.base import Reader
from featopt.readers.calibration import Calibration, entailment_cut
from featopt.readers.code_values import check_code
from featopt.readers.entailment import EntailmentReader
from featopt.readers.joint import JointReader
from featopt.readers.value_source import ValueSource
from featopt.runtime import progress
from featopt.runtime.budget import Budget, Meter, check_budget
from featopt.runtime.cost import Cost
from featopt.search.base import Discovery, Method, Problem


@dataclass(frozen=True)
class Change:
    in_words: list[str]
    brief: TaskSpec
    discovery: Discovery
    raw: pd.DataFrame
    cuts: dict[str, float]
    rows: Rows
    notes: list[str]
    read_together: list[list[Feature]]
    newly_read: list[Feature]  # nothing that was known of these still holds


class Editor:
    """Makes a new state from one that it leaves as it was."""

    def __init__(self, state: State, scoring: str | Callable[..., float] | None) -> None:
        if state.rows is None or state.record.brief is None:
            raise InputError(
                "This result does not hold its rows, so it cannot be fitted again. Call "
                "featopt.optimize with your data, and the features to keep as `features`."
            )
        self.state, self.record, self.rows = state, state.record, state.rows
        self.brief = state.record.brief
        if not (state.live.settings or self.record.method in METHODS):
            raise InputError(f"A benchmark's result by {self.record.method} cannot be steered.")
        self.settings = state.live.settings or self._stored_settings()
        self.metric = self._metric(scoring)
        self.cost, self.started = Cost(), time.monotonic()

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

    def calibration(self, source: ValueSource, notes: list[str]) -> Calibration:
        judge = open_helper("judge", self.record.helpers.get("judge"), notes)
        return Calibration(source, judge, notes)

    @contextmanager
    def working(self) -> Iterator[None]:
        with (
            progress.display(verbose=self.state.live.verbose),
            Meter(Budget(), self.cost).running(),
        ):
            yield

    def refit(self, drop: Any, add: Any, reword: Mapping[str, str | Feature]) -> State:
        old = {each.name: each for each in self.state.features}
        dropped = [_named(name, old) for name in _listed(drop)]
        if not isinstance(reword, Mapping):
            raise InputError("`reword` must be a dict from a feature's name to its new wording.")
        reworded = {_named(x, old): _reworded(_named(x, old), new) for x, new in reword.items()}
        if both := [each.name for each in dropped if each in reworded]:
            raise InputError(f"{both[0]} is both dropped and reworded.")
        kept = check_features([reworded.get(x, x) for x in old.values() if x not in dropped])
        added = check_features(_listed(add), "add", [each.name for each in kept])
        features = kept + added
        if not features:
            raise InputError("That would drop every feature. Keep or add at least one.")
        if features == self.state.features:
            raise InputError("Nothing would change. Give a feature to `drop`, `add` or `reword`.")
        new = [each for each in features if each not in old.values()]
        check_code(new, self.rows.fit.texts)

        if self.state.distilled and not all(each.code for each in new):
            raise InputError(
                "A distilled encoder knows only its own features. Edit the result that it came "
                "from, and distil that."
            )

        with self.working():
            raw, cuts, rows, problems = self._read(features, new)
            gone = [each for each in old.values() if each not in features]
            change = Change(
                in_words=[
                    *(f"dropped {each.name}" for each in dropped),
                    *(f"reworded {each.name}" for each in reworded),
                    *(f"added {each.name}" for each in added),
                ],
                brief=self._brief_after(features, new, gone),
                discovery=self._discovery_after(features, dropped),
                raw=raw,
                cuts=cuts,
                rows=rows,
                notes=problems,
                read_together=self._read_together(features, new),
                newly_read=new,
            )
            return self.after(change, self.state)

    def move_cuts(self, reviewed: dict[str, float]) -> State:
        moved = [name for name, cut in reviewed.items() if cut != self.record.cut_of(name)]
        change = Change(
            in_words=[f"moved the cut of {name}" for name in moved],
            brief=self.brief,
            discovery=self.record.discovery,
            raw=self.state.raw_on(self.rows),
            cuts=self.cuts | reviewed,
            rows=self.rows,
            notes=[],
            read_together=self.record.read_together,
            newly_read=[],
        )
        with self.working():
            return self.after(change, self.state)

    def search_on(self, rounds: int, lm: "ModelSource | None", budget: Budget | None) -> State:
        if self.state.distilled or self.record.reader.kind == JointReader.kind:
            raise InputError(
                "This result reads a finished list of features. To search on, first call "
                'refit(layout="separate").'
            )
        meter = Meter(check_budget(budget), self.cost, self.started)
        check_can_hold(meter.budget, self.settings)
        rounds, notes = whole_number("rounds", rounds, 1), list[str]()
        # Edits may have filled the list, and the search needs a place to compete for.
        most = max(self.settings.n_features, len(self.brief.required) + 1)
        settings = self._with_models(lm).model_copy(update={"n_features": most})
        helpers = partial(reopen_helpers, self.record.helpers, notes)
        models = resolve_models(settings, lm, None, helpers, notes, opened=self.state.reader())
        with (
            progress.display(verbose=self.state.live.verbose),
            models.closed_on_error(),
            meter.running(),
        ):
            problem = Problem(
                brief=self.brief,
                propose=self.rows.propose,
                select=self.rows.select,
                final=self.rows.fit,
                metric=self.metric,
                values=self._knowing_source(models.reader),
                embed=models.helpers.embedder,
                judge=models.helpers.judge,
                recalled=[],
                lms=models.lms,
                cost=self.cost,
                seed=self.record.seed,
                notes=notes,
                earlier=self.record.discovery if self.record.discovery.trials else None,
            )
            more = settings.for_more_rounds(rounds)
            found = search_and_read(more, problem, self.rows, meter, self.state.features)
            rows, features, source = found.rows, found.discovery.features, found.problem.values
            if len(rows.holdout or ()) < len(self.rows.holdout or ()):
                rows = replace(rows, baselines={})  # they are of the whole holdout
            notes += source.problems(features)
            if (names := models.names) != self.record.models:
                notes.append(f"The search went on with {names['proposer']}.")
            in_words = [f"searched {rounds} more round{'s' * (rounds > 1)}"]
            is_reread = source.reader.joint and features != self.state.features
            same = [] if is_reread else self.state.features
            new = [each for each in features if each not in same]
            cuts = found.cuts | self._cuts_of([each for each in features if each in same])
            change = Change(
                in_words, self.brief, found.discovery, found.raw, cuts, rows, notes, [], new
            )
            still_true = [x for x in self.record.notes if not x.startswith(STOPPED_EARLY)]
            state = replace(self.state, record=self.record.model_copy(update={"notes": still_true}))
            return self.after(change, state)

    def _cuts_of(self, features: list[Feature]) -> dict[str, float]:
        names = {each.name for each in features}
        return {name: cut for name, cut in self.cuts.items() if name in names}

    def _knowing_source(self, reader: Reader) -> ValueSource:
        source, rows, features = ValueSource(reader, self.cost), self.rows, self.state.features
        if not self.record.read_together:
            source.take_as_known(rows.fit.texts, features, self.state.raw_on(rows))
            if rows.holdout is not None:
                source.take_as_known(rows.holdout.texts, features, rows.holdout_raw)
        return source

    def _metric(self, scoring: str | Callable[..., float] | None) -> Metric:
        if scoring is None and self.state.live.metric:
            return self.state.live.metric
        if scoring is None and self.brief.scoring is None:
            raise InputError(
                "Your own scorer was not saved with this result. Pass it as `scoring`."
            )
        return choose_metric(scoring or self.brief.scoring, self.record.target)

    def _with_models(self, lm: "ModelSource | None") -> Method:
        """The roles keep their models, unless `lm` names another for them all."""
        roles = self.settings.roles
        if lm is None and self.state.live.settings:
            return self.settings
        sources = dict.fromkeys(roles) if lm is not None else self.record.sources
        if lm is None and None in sources.values() and dspy.settings.lm is None:
            raise InputError("Your own dspy.LM was not saved with this result. Pass it as `lm`.")
        return self.settings.model_copy(update={f"{role}_lm": sources[role] for role in roles})

    def _read(
        self, features: list[Feature], new: list[Feature]
    ) -> tuple[pd.DataFrame, dict[str, float], Rows, list[str]]:
        """Only the `new` features are read."""
        rows, source, notes = self.rows, self.state.source_for(new, self.cost), list[str]()
        unchanged = [each for each in features if each not in new]

        def updated(stored: pd.DataFrame, texts: list[str]) -> pd.DataFrame:
            table = pd.concat([stored[all_columns(unchanged)], source.table(texts, new)], axis=1)
            return table[all_columns(features)]

        raw, cuts = updated(self.state.raw_on(rows), rows.fit.texts), self._cuts_of(unchanged)
        if isinstance(source, ValueSource):
            cuts |= self.calibration(source, notes).cuts(new, rows.fit.texts, raw)
        if rows.holdout is not None:
            rows = replace(rows, holdout_raw=updated(rows.holdout_raw, rows.holdout.texts))
        return raw, cuts, rows, notes + source.problems(new)

    def _brief_after(
        self, features: list[Feature], new: list[Feature], gone: list[Feature]
    ) -> TaskSpec:
        required = [each for each in self.brief.required if each in features] + new
        dropped = [each for each in (*self.brief.dropped, *gone) if each not in features]
        return self.brief.model_copy(update={"required": required, "dropped": dropped})

    def _discovery_after(self, features: list[Feature], dropped: list[Feature]) -> Discovery:
        discovery = self.record.discovery
        rejected = [each for each in discovery.rejected if each.feature not in features]
        rejected += [Rejection(name=x.name, reason="you dropped it", feature=x) for x in dropped]
        return discovery.model_copy(update={"features": features, "rejected": rejected})

    def _read_together(self, features: list[Feature], new: list[Feature]) -> list[list[Feature]]:
        """A value from a shared prompt means the same only beside the same other features."""
        if self.state.distilled or not self.record.reader.is_joint:
            return []
        unchanged = {each for each in features if each not in new}
        groups = self.record.read_together or [self.state.features]
        return [group for group in groups if unchanged & set(group)] + [new] * bool(new)

    def after(self, change: Change, state: State) -> State:
        """`state` says how the new result reads."""
        record, live, features = state.record, state.live, change.discovery.features
        fitter = Fitter.of(self.settings, self.metric, record.seed, record.class_shares)
        live.looks = max(live.looks, record.holdout.looks if record.holdout else 0) + 1
        fitted, hybrid = fitter(features, change.raw, change.cuts, change.rows, live.looks)
        n_classes = len(record.classes)
        outdated = list(model_notes(self.state.features, self.brief.required, n_classes))
        notes = [note for note in record.notes if note not in outdated]
        notes += [*change.notes, *model_notes(features, change.brief.required, n_classes)]
        unchanged = all_columns([each for each in features if each not in change.newly_read])
        unchanged = [
            x for x in unchanged if change.cuts.get(x, DEFAULT_CUT) == self.record.cut_of(x)
        ]
        if self.record.cuts is None and PLACEBO not in change.rows.baselines:
            notes.append(
                "This comes from a result of an older kind, so no placebo tested its reader."
            )
        changed = {
            "brief": change.brief,
            "discovery": change.discovery,
            "edits": record.edits + change.in_words,
            "rows": record.rows
            | {x: len(getattr(change.rows, x) or ()) for x in ("fit", "holdout")},
            "read_together": change.read_together,
            "reviews": {name: x for name, x in record.reviews.items() if name in unchanged},
            "notes": list(dict.fromkeys(notes)),
        }
        state = replace(
            state,
            record=record.model_copy(update=fitted | changed),
            raw=by_position(change.raw, change.rows),
            rows=change.rows,
            hybrid=hybrid,
        )
        state = with_rationales(state, change.newly_read, self.cost)
        self.cost.seconds = round(time.monotonic() - self.started, 1)
        cost = record.cost + self.cost
        return replace(state, record=state.record.model_copy(update={"cost": cost}))


def _listed(given: Any) -> list[Any]:
    is_one = isinstance(given, str | Feature | dict) or not isinstance(given, Iterable)
    return [given] if is_one else list(given)


def _named(given: Any, features: dict[str, Feature]) -> Feature:
    name = given.name if isinstance(given, Feature) else given
    if not isinstance(name, str) or name not in features:
        raise InputError(f"There is no feature named {name!r}. These are: {', '.join(features)}.")
    return features[name]


def _reworded(feature: Feature, wording: str | Feature) -> Feature:
    if not isinstance(wording, str):
        return check_features([wording], "reword")[0]
    if feature.code:
        raise InputError(f"Code measures {feature.name}, so new words need a whole new Feature.")
    changed = feature.model_dump() | {"description": wording, "extraction_prompt": ""}
    return check_features([changed], "reword")[0]
