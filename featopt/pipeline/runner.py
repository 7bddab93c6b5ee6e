"""One run from end to end: search, fit the final model, score the holdout once, and save."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from featopt.fitted.rationales import with_rationales
from featopt.fitted.rows import Rows
from featopt.fitted.run_folder import RunRecord
from featopt.fitted.state import Live, State
from featopt.pipeline.baselines import baseline_outputs
from featopt.pipeline.final_model import Fitter, by_position, model_notes
from featopt.pipeline.final_reads import (
    SearchOutcome,
    found_before_interruption,
    search_and_read,
    too_small,
)
from featopt.pipeline.job import Call, Job, preflight, prepare
from featopt.pipeline.memory import recall, save_experience
from featopt.pipeline.resume import RunFolder, opened
from featopt.readers.choose import OpenReader
from featopt.readers.value_source import ValueSource
from featopt.result import Result
from featopt.runtime import progress
from featopt.runtime.budget import Budget, Meter, Stop, check_budget
from featopt.runtime.concurrency import Outcome
from featopt.runtime.cost import Cost
from featopt.search.base import Problem, RememberingMethod


def run_pipeline(call: Call, text_column: str | None = None) -> Result:
    started, cost, expected = time.monotonic(), Cost(), 1
    folder = None if call.run_dir is None else Path(call.run_dir).expanduser()
    most_seconds = check_budget(call.budget).seconds or math.inf

    def share_done() -> float:
        return max(cost.reads / expected, (time.monotonic() - started) / most_seconds)

    with progress.display(share_done, call.verbose):
        job = _in_time(check_budget(call.budget), started, lambda: prepare(call))
        meter = Meter(job.budget, cost, started)
        expected = max(min(job.expected_reads, job.budget.reads or job.expected_reads), 1)
        probe = partial(_in_time, job.budget, started, lambda: preflight(job))
        with job.models.closed_on_error(), opened(folder, job, probe) as run_dir, meter.running():
            opening = _opening(job)
            resuming = [f"Resuming the run in {folder}."] * run_dir.is_resumed
            lines = [f"{opening} About {expected:,} reads.", *resuming, *job.notes]
            progress.say("\n".join(lines))
            return _Run(job, meter, folder, run_dir, text_column).result()


def _opening(job: Job) -> str:
    reader = job.models.reader.record
    if not job.workload.requests:
        return f"Your features fill the list, so no search runs. {reader.model} reads them."
    in_use = ", ".join(dict.fromkeys([*job.models.names.values(), *reader.checked_by]))
    return f"Method {job.settings.name} at effort {job.effort}, with {in_use}."


def _in_time(budget: Budget, started: float, step: Callable[[], Outcome]) -> Outcome:
    """Probing a server may mean waiting for it. Only its seconds count against the budget."""
    meter = Meter(Budget(seconds=budget.seconds), Cost(), started)
    try:
        with meter.running():
            return step()
    except Stop as stop:
        raise too_small(stop, meter) from None


class _Run:
    def __init__(
        self,
        job: Job,
        meter: Meter,
        folder: Path | None,
        run_dir: RunFolder,
        text_column: str | None,
    ) -> None:
        self.job, self.meter, self.folder, self.run_dir = job, meter, folder, run_dir
        self.text_column, settings, parts = text_column, job.settings, job.parts
        self.fitter = Fitter.of(settings, job.metric, job.seed, job.brief.class_shares)
        self.rows = Rows(parts.propose, parts.select, parts.fit, parts.holdout)
        embed = job.models.helpers.embedder
        n_recalled = settings.recalled_tasks if isinstance(settings, RememberingMethod) else 0
        self.problem = Problem(
            brief=job.brief,
            propose=parts.propose,
            select=parts.select,
            final=parts.fit,
            metric=job.metric,
            values=ValueSource(job.models.reader, meter.cost),
            embed=embed,
            judge=job.models.helpers.judge,
            recalled=recall(job.experiences, job.brief.task, n_recalled, embed, job.notes),
            lms=job.models.lms,
            cost=meter.cost,
            seed=job.seed,
            notes=job.notes,
        )

    def result(self) -> Result:
        job, problem = self.job, self.problem
        try:
            found = search_and_read(job.settings, problem, self.rows, self.meter)
            if found.rows.holdout is not None:
                count = len(found.discovery.features)
                baselines = baseline_outputs(found.problem, job.parts.train, found.rows, count)
                found = replace(found, rows=replace(found.rows, baselines=baselines))
            state = self._state(found, self.fitter)
            state = with_rationales(state, state.features, self.meter.cost)
            self._note_seconds()
        except KeyboardInterrupt as interruption:
            interruption.result = self._keep_best_so_far()  # type: ignore[attr-defined]
            raise
        if job.memory:
            state.record.notes.extend(
                save_experience(job.memory, job.brief.task, state.record, job.data)
            )
        if (earlier := self.run_dir.earlier) and earlier.has_users_work:
            state.record.notes.append(f"{self.folder} keeps your edited result, and not this one.")
        elif self.folder:
            if earlier and earlier.cuts is None:
                state.record.notes.append("This replaces a result with values of the older kind.")
            state.save(self.folder, with_rows=True)
        return Result(state)

    def _keep_best_so_far(self) -> Result | None:
        if (found := found_before_interruption(self.problem, self.rows, self.meter)) is None:
            progress.say("Interrupted before any feature was found.")
            return None
        state, earlier = (
            self._state(found, replace(self.fitter, encoder=None)),
            self.run_dir.earlier,
        )
        is_unfinished = earlier and earlier.discovery.stop_reason == "interrupted"
        if self.folder and (earlier is None or (is_unfinished and not earlier.has_users_work)):
            state.save(self.folder, with_rows=True)
            progress.say(f"The best result so far is in {self.folder}. Repeat the call to go on.")
        else:
            progress.say("The best result so far is sys.last_value.result.")
        return Result(state)

    def _note_seconds(self) -> None:
        self.meter.cost.seconds = round(self.run_dir.earlier_seconds + self.meter.seconds, 1)

    def _state(self, found: SearchOutcome, fitter: Fitter) -> State:
        job, discovery, rows = self.job, found.discovery, found.rows
        features, source = discovery.features, found.problem.values
        models = replace(job.models, reader=source.reader)
        look, earlier = 1, self.run_dir.earlier
        if earlier and earlier.holdout:
            # A repeat that ends in the same features has learned nothing from the first score.
            look = earlier.holdout.looks + (earlier.discovery.features != features)
        fitted, hybrid = fitter(features, found.raw, found.cuts, rows, look)
        self._note_seconds()
        notes = [
            *job.notes,
            *model_notes(features, job.brief.required, len(job.data.target.classes)),
        ]
        parts = replace(job.parts, fit=rows.fit, holdout=rows.holdout)
        record = RunRecord(
            task=job.brief.question,
            classes=job.data.target.classes,
            method=job.settings.name,
            effort=job.effort,
            settings=job.settings.model_dump(),
            seed=job.seed,
            models=models.names,
            helpers=models.helpers.names,
            sources=models.stored_sources,
            reader=models.reader.record,
            rows={name: len(part or ()) for name, part in vars(parts).items()},
            brief=job.brief,
            call=self.run_dir.call,
            discovery=discovery,
            cost=self.meter.cost,
            notes=list(dict.fromkeys(notes + source.problems(features))),
            text_column=self.text_column,
            **fitted,
        )
        lms = {f"{role}_lm": source for role, source in models.sources.items()}
        live = Live(job.settings.model_copy(update=lms), job.metric, job.verbose)
        reader = OpenReader(record.reader, models.reader)
        return State(record, by_position(found.raw, rows), rows, reader, hybrid, live)
