"""One cell: a method or a baseline learns from the training rows, and predicts the test rows."""

import shutil
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import dspy
import numpy as np
import pandas as pd

from featopt import api
from featopt.bench.baselines import Baseline
from featopt.bench.grid import Cell, Grid
from featopt.bench.judging import judge_features, score
from featopt.bench.record import Outcome, load_cell, write_whole
from featopt.bench.rows import Task
from featopt.bench.scores import Scores, save_scores
from featopt.bench.stand_in_lm import StandInLM
from featopt.bench.statements import Statements
from featopt.bench.tracing import Tracer
from featopt.bench.truth import recovery
from featopt.engines.connect import connect, name_of
from featopt.engines.helper_models import reopen_helpers
from featopt.errors import InputError, NoFeatureError
from featopt.fitted.run_folder import load_record
from featopt.fitted.state import State
from featopt.fitted.task_memory import save_experience
from featopt.pipeline.config import Config
from featopt.pipeline.job import prepare
from featopt.readers.value_source import ValueSource
from featopt.result import Result, load
from featopt.runtime import context
from featopt.runtime.budget import Budget, Meter
from featopt.runtime.cost import Cost
from featopt.search.base import Discovery, Method
from featopt.search.pooled.trace import recording
from featopt.store.cache import digest
from featopt.store.memory import Memory
from featopt.targets.labels import Label

_RUN, _MEMORY = "run", "memory"
_BEGUN = "run-setup-v1.txt"  # a hash of the setup under which the run was begun


@dataclass(frozen=True, eq=False)
class CellRun:
    grid: Grid
    cell: Cell
    tasks: dict[str, Task]
    out: Path

    @property
    def task(self) -> Task:
        return self.tasks[self.cell.data]

    @property
    def folder(self) -> Path:
        return self.out / "cells" / self.cell.name

    @property
    def setup(self) -> dict[str, Any]:
        """If any of this changes, a stored outcome is no longer this cell's."""
        grid, entry = self.grid, self.grid.methods[self.cell.method]
        model = grid.models.get(self.cell.model)
        setup: dict[str, Any] = {"rows and task": self.task.fingerprint}
        setup |= entry.model_dump(mode="json", include={"method", "settings"})
        if isinstance(self.contender, Method):
            setup |= grid.model_dump(mode="json", include={"budget", "cache"})
            setup |= {"effort": grid.effort_of(self.cell.method)}
            setup |= {"reader": _unless_url(entry.reader), "judge": _unless_url(grid.judge)}
        if isinstance(self.contender, Statements):
            setup |= {"reader": _unless_url(entry.reader)}
            setup |= {"effort": entry.effort} if entry.effort else {}
        if truth := self.task.truth:
            stated = {name: each.model_dump() for name, each in truth.attributes.items()}
            setup["causes"] = digest(stated, truth.marks.to_numpy().tolist())
        if model:
            setup |= model.model_dump(mode="json") | {"lm": _unless_url(model.lm)}
        if entry.options:
            setup["options"] = entry.options
        if entry.memory_from:
            setup["memory"] = digest([each.setup for each in self._remembered])
        return setup | grid.more_setup(self.task)

    def model_names(self, lm: dspy.BaseLM | None) -> dict[str, str]:
        """What a server at a URL holds can change from one day to the next."""
        names = {"lm": name_of(lm)} if lm else {}
        if isinstance(self.contender, Method):
            others = {
                "reader": self.grid.methods[self.cell.method].reader,
                "judge": self.grid.judge,
            }
            names |= {role: name_of(connect(x)) for role, x in others.items() if x and "://" in x}
        return names

    def call(self, lm: dspy.BaseLM | None, **changes: Any) -> tuple[list[str], list[Label], Config]:
        grid, train, contender = self.grid, self.task.train, self.contender
        entry = grid.methods[self.cell.method]
        options: dict[str, Any] = {"method": contender, "budget": grid.budget, "lm": lm}
        if isinstance(contender, Statements):
            options = contender.options(self.task)
            options["lm"] = StandInLM().lm if entry.reader else lm  # nothing is proposed
        options |= {
            "task": self.task.question,
            "label_descriptions": self.task.meanings,
            "kind": train.target.kind,
            "groups": train.group_ids,
            "effort": grid.effort_of(self.cell.method),
            "reader": entry.reader,
            "holdout": None,  # so that the test rows are the same whatever the budget leaves
            "run_dir": self.folder / _RUN,
            "seed": self.cell.seed,
        }
        config = Config(**options | entry.options | changes)
        return train.texts, train.target.decode(train.targets), config

    @property
    def contender(self) -> Method | Baseline | Statements:
        return self.grid.contender(self.cell.method, self.folder / _MEMORY)

    @property
    def is_traced(self) -> bool:
        return self.grid.traces_causes and isinstance(self.contender, Method)

    def outcome(self, lm: dspy.BaseLM | None) -> Outcome:
        if isinstance(contender := self.contender, Baseline):
            with metered() as cost:
                outputs = contender.outputs(self.task, lm, self.cell.seed)
            fitted_rows = contender.fitted_rows(self.task)
            return self._scored(outputs, not contender.uses_lm, cost=cost, fitted_rows=fitted_rows)
        is_resumed, started = (self.folder / _RUN).exists(), time.process_time()
        try:
            with metered() as spent, recording() as example_sets:
                result = self._discover(lm)
        except NoFeatureError as error:
            if not self.is_traced:
                raise
            with closing(prepare(*self.call(lm)).models) as models:
                source = ValueSource(models.reader, Cost())
                tracer = Tracer(self.task, example_sets, source, models.helpers.judge)
                return self.empty_list(tracer, spent, error)
        state, texts = result._state, self.task.test.texts
        with metered() as test_cost:
            raw, problems = state.uncut.read(texts, test_cost)
            table, hybrid = state.record.values_of(raw), state.hybrid
            values = table.to_numpy()
            model = hybrid.record.model if hybrid else state.record.model
            outputs = model.decided(
                hybrid.outputs(values, texts) if hybrid else model.outputs(values)
            )
        record, notes = state.record, [*state.record.notes, *problems]
        more: dict[str, Any] = {"cpu_seconds": None if is_resumed else cpu_since(started)}
        if self.task.truth or isinstance(contender, Statements):
            scores = Scores.of(state.features, record.reader, record.cuts or {}, state.raw, raw)
            more |= scores.against_truth(self.task)
            save_scores(self.folder, self._to_store(scores, state))
        if self.is_traced:
            judge = reopen_helpers(record.helpers, notes).judge
            tracer = Tracer(self.task, example_sets, ValueSource(state.reader(), Cost()), judge)
            more |= tracer.fields(record.discovery, more["recovery"])
        if self.grid.methods[self.cell.method].reader:
            result.close()  # otherwise its reader is the model, which later cells need
        if isinstance(contender, Method) and not self.is_traced:
            rater = connect(self.grid.judge or lm)
            more |= judge_features(self.task, result.features, table, rater, notes)
        return self._scored(
            outputs,
            has_probabilities=True,
            cost=result.cost,
            test_cost=test_cost,
            stop_reason=record.discovery.stop_reason,
            fitted_rows=record.rows["fit"],
            notes=list(dict.fromkeys(notes)),
            **more,
        )

    def _to_store(self, scores: Scores, state: State) -> Scores:
        """The reader tier tunes on the reader's own scores, and no replay may cut any others."""
        record = state.record
        if not any(each.changes_values for each in record.surrogates.values()):
            return scores
        if not (self.grid.is_for_tuning and isinstance(self.contender, Statements)):
            return scores.model_copy(update={"reader_kind": "surrogate"})
        fitted = [self.task.train.texts[row] for row in state.raw.index]
        own, test = (state.unassisted.uncut.read(x)[0] for x in (fitted, self.task.test.texts))
        return Scores.of(
            state.features, record.reader, scores.cuts, own.set_axis(state.raw.index), test
        )

    def empty_list(self, tracer: Tracer, cost: Cost, error: NoFeatureError) -> Outcome:
        """To leave such a cell out would flatter its model."""
        task, nothing = self.task, Discovery(features=[], trials=[], rejected=[])
        assert task.truth is not None
        found = recovery(task.truth, [], pd.DataFrame())
        return self._scored(
            task.outputs_of_no_feature,
            has_probabilities=True,
            cost=cost,
            fitted_rows=0,
            notes=[str(error)],
            recovery=found,
            **tracer.fields(nothing, found),
        )

    def _scored(self, outputs: np.ndarray, has_probabilities: bool, **more: Any) -> Outcome:
        scored, figures = score(self.task, outputs, has_probabilities)
        return Outcome(metric=scored.metric, interval=scored.interval, figures=figures, **more)

    def _discover(self, lm: dspy.BaseLM | None) -> Result:
        run, begun = self.folder / _RUN, self.folder / _BEGUN
        setup = digest(self.setup, self.model_names(lm)).encode()
        is_same = begun.is_file() and begun.read_bytes() == setup
        record = load_record(run) if is_same else None
        # A trace is not stored, so a traced search is replayed from its journal.
        if record and record.discovery.stop_reason != "interrupted" and not self.is_traced:
            return load(run, reader=self.grid.methods[self.cell.method].reader or lm)
        if not is_same or self.grid.budget.seconds:  # a resumed run would get its seconds twice
            shutil.rmtree(run, ignore_errors=True)
        write_whole(begun, setup)
        self._fill_memory()
        return api.run(*self.call(lm))

    @property
    def _remembered(self) -> list["CellRun"]:
        return [replace(self, cell=each) for each in self.grid.remembered_by(self.cell)]

    def _fill_memory(self) -> None:
        shutil.rmtree(folder := self.folder / _MEMORY, ignore_errors=True)
        for other in self._remembered:
            finished, record = load_cell(other.folder), load_record(other.folder / _RUN)
            if not (finished and finished.outcome and record):
                raise InputError(f"Its memory needs the run of {other.cell.name}.")
            save_experience(Memory(folder), other.task.described, record, other.task.train)


@contextmanager
def metered() -> Iterator[Cost]:
    meter = Meter(Budget(), Cost())
    try:
        with context.using(meter=meter):
            yield meter.cost
    finally:
        meter.cost.seconds = round(meter.seconds, 1)


def cpu_since(started: float) -> float:
    return round(time.process_time() - started, 1)


def _unless_url(source: str | None) -> str | None:
    """A server may come back at another address."""
    return f"a server#{source.partition('#')[2]}" if source and "://" in source else source
