"""One run from end to end: search, fit the final model, score the holdout once, and save."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from featopt.data.dataset import Dataset
from featopt.engines.helper_models import Embedder
from featopt.fitted.rationales import with_rationales
from featopt.fitted.record import RunRecord
from featopt.fitted.rows import Rows
from featopt.fitted.run_folder import count_look
from featopt.fitted.state import Live, State
from featopt.fitted.task_memory import recall, save_experience
from featopt.pipeline.baselines import baseline_outputs
from featopt.pipeline.config import Config
from featopt.pipeline.final_model import Fitter, by_position, model_notes
from featopt.pipeline.final_reads import (
    SearchOutcome,
    found_before_interruption,
    search_and_read,
    too_small,
    with_unlabelled_read,
)
from featopt.pipeline.first_look import first_look
from featopt.pipeline.job import Job, preflight, prepare
from featopt.pipeline.pace import Pace
from featopt.pipeline.resume import RunFolder, opened
from featopt.pipeline.surrogates import Scored, with_surrogates
from featopt.readers.choose import OpenReader
from featopt.readers.value_source import ValueSource
from featopt.runtime import context, progress
from featopt.runtime.budget import Budget, Meter, Stop
from featopt.runtime.concurrency import Outcome
from featopt.runtime.cost import Cost
from featopt.search.base import Problem, RememberingMethod
from featopt.search.evaluator import Evaluator


def run_pipeline(texts: Any, labels: Any, config: Config, text_columns: Sequence[str]) -> State:
    """After Ctrl-C, the KeyboardInterrupt has the best until then as its `state`."""
    started, cost, folder = time.monotonic(), Cost(), config.folder
    pace = Pace(started, config.caps.seconds)
    with progress.display(pace.share_done, config.verbose):
        job = _in_time(config.caps, started, lambda: prepare(texts, labels, config))
        if progress.is_shown():
            progress.say("\n".join(first_look(job.splits.train, job.metric, config.seed)))
        meter = Meter(config.caps, cost, started)
        pace.follow(job, meter)
        expected = min(job.expected_reads, config.caps.reads or job.expected_reads)
        probe = partial(_in_time, config.caps, started, lambda: preflight(job))
        with (
            job.models.closed_on_error(),
            opened(folder, job, probe) as run_dir,
            context.using(meter=meter),
        ):
            opening = _opening(job)
            resuming = [f"Resuming the run in {folder}."] * run_dir.is_resumed
            lines = [f"{opening} About {expected:,} reads.", *resuming, *job.notes]
            progress.say("\n".join(lines))
            return _Run(job, meter, run_dir, text_columns).result()


def _opening(job: Job) -> str:
    reader = job.models.reader.record
    if not job.workload.requests:
        return f"The features are given, so no search runs. {reader.model} reads them."
    in_use = ", ".join(dict.fromkeys([*job.models.names.values(), *reader.checked_by]))
    return f"Method {job.settings.name} at effort {job.effort}, with {in_use}."


def _in_time(budget: Budget, started: float, step: Callable[[], Outcome]) -> Outcome:
    """A probe may have to wait for a server. The caps hold, but its few tokens are not counted."""
    meter = Meter(budget, Cost(), started)
    try:
        with context.using(meter=meter):
            return step()
    except Stop as stop:
        raise too_small(stop, meter) from None


class _Run:
    def __init__(
        self, job: Job, meter: Meter, run_dir: RunFolder, text_columns: Sequence[str]
    ) -> None:
        self.job, self.meter, self.folder, self.run_dir = job, meter, job.config.folder, run_dir
        self.text_columns, settings, splits = text_columns, job.settings, job.splits
        self.fitter = Fitter.of(
            settings, job.metric, job.config.seed, job.spec.class_shares, job.spec.focus
        )
        self.rows = Rows(
            splits.propose, splits.select, splits.fit, splits.holdout, unlabelled=job.unlabelled
        )
        embed = job.models.helpers.embedder
        self.embed = embed if settings.has_surrogates else None  # for the surrogates
        n_recalled = settings.recalled_tasks if isinstance(settings, RememberingMethod) else 0
        values, judge = ValueSource(job.models.reader, meter.cost), job.models.helpers.judge
        self.problem = Problem(
            spec=job.spec,
            propose=splits.propose,
            select=splits.select,
            final=self.rows.searched,
            evaluator=Evaluator(values, judge, job.metric, job.spec.class_shares, job.notes),
            embed=embed,
            recalled=recall(job.experiences, job.spec.task, n_recalled, embed, job.notes),
            lms=job.models.lms,
            seed=job.config.seed,
        )

    def result(self) -> State:
        job, problem = self.job, self.problem
        try:
            found = search_and_read(job.settings, problem, self.rows, self.meter)
            if found.rows.holdout is not None:
                features = found.discovery.features
                baselines = baseline_outputs(
                    found.problem, job.splits.train, found.rows, features, self.embed
                )
                found = replace(found, rows=replace(found.rows, baselines=baselines))
            state = self._state(with_unlabelled_read(found), self.fitter, self.embed)
            state = with_rationales(state, state.features, self.meter.cost)
            self._note_seconds()
        except KeyboardInterrupt as interruption:
            interruption.state = self._keep_best_so_far()  # type: ignore[attr-defined]
            raise
        if job.memory:
            state.record.notes.extend(
                save_experience(job.memory, job.spec.task, state.record, job.data)
            )
        if (earlier := self.run_dir.earlier) and earlier.has_users_work:
            state.record.notes.append(f"{self.folder} keeps your edited result, and not this one.")
        elif self.folder:
            if earlier and earlier.cuts is None:
                state.record.notes.append("This replaces a result with values of the older kind.")
            state.save(self.folder, with_rows=True, overwrite=True)
        return state

    def _keep_best_so_far(self) -> State | None:
        if (found := found_before_interruption(self.problem, self.rows, self.meter)) is None:
            progress.say("Interrupted before any feature was found.")
            return None
        state = self._state(found, replace(self.fitter, encoder=None), None)
        earlier = self.run_dir.earlier
        is_unfinished = earlier and earlier.discovery.stop_reason == "interrupted"
        if self.folder and (earlier is None or (is_unfinished and not earlier.has_users_work)):
            state.save(self.folder, with_rows=True, overwrite=True)
            progress.say(f"The best result so far is in {self.folder}. Repeat the call to go on.")
        else:
            progress.say("The best result so far is sys.last_value.result.")
        return state

    def _note_seconds(self) -> None:
        self.meter.cost.seconds = round(self.run_dir.earlier_seconds + self.meter.seconds, 1)

    def _state(self, found: SearchOutcome, fitter: Fitter, embed: Embedder | None) -> State:
        job, discovery = self.job, found.discovery
        features, source = discovery.features, found.problem.values
        scored = with_surrogates(Scored(found.raw, found.rows), features, found.cuts, source, embed)
        models, raw, rows = replace(job.models, reader=source.reader), scored.raw, scored.rows
        look, earlier = 1, self.run_dir.earlier
        if earlier and earlier.holdout:
            # A repeat that ends in the same features has learned nothing from the first score.
            look = earlier.holdout.looks
            if self.folder and earlier.discovery.features != features:
                look = count_look(self.folder, earlier, look)
        fitted, hybrid = fitter(features, raw, found.cuts, rows, look, bool(discovery.trials))
        self._note_seconds()
        notes = [
            *job.notes,
            *model_notes(features, job.spec.required, len(job.data.target.classes)),
        ]
        own_holdout = job.holdout if isinstance(job.holdout, Dataset) else ()
        counts = {"all": len(job.data) + len(own_holdout) + job.n_unlabelled}
        counts["train"] = len(job.splits.train)
        record = RunRecord(
            task=job.spec.question,
            classes=job.data.target.classes,
            method=job.settings.name,
            effort=job.effort,
            settings=job.settings.model_dump(),
            seed=job.config.seed,
            models=models.names,
            helpers=models.helpers.names,
            sources=models.stored_sources,
            reader=models.reader.record,
            rows=counts | rows.counts(),
            brief=job.spec,
            call=self.run_dir.call,
            discovery=discovery,
            cost=self.meter.cost,
            notes=list(dict.fromkeys(notes + source.problems(features))),
            text_column=next(iter(self.text_columns), None),
            versus_column=next(iter(self.text_columns[1:]), None),
            **fitted,
            **scored.fields,
        )
        lms = {f"{role}_lm": source for role, source in models.sources.items()}
        live = Live(job.settings.model_copy(update=lms), job.metric, job.config.verbose)
        live.folder = self.folder and self.folder.absolute()
        reader = OpenReader(record.reader, models.reader, embedder=models.helpers.embedder)
        return State(record, by_position(raw, rows), rows, reader, hybrid, live)
