"""One cell: a method or a baseline learns from the training rows, and predicts the test rows."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import dspy
import numpy as np

from featopt import api
from featopt.bench.baselines import Baseline
from featopt.bench.grid import Cell, Grid
from featopt.bench.judging import judge_features, score
from featopt.bench.record import Outcome, load_cell, write_whole
from featopt.bench.rows import Task
from featopt.bench.scores import Scores, save_scores
from featopt.bench.statements import Statements
from featopt.engines.connect import connect, name_of
from featopt.errors import InputError
from featopt.fitted.run_folder import load_record
from featopt.pipeline.config import Config
from featopt.pipeline.task_memory import save_experience
from featopt.result import Result, load
from featopt.runtime import context
from featopt.runtime.budget import Budget, Meter
from featopt.runtime.cost import Cost
from featopt.search.base import Method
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
        if truth := self.task.truth:
            stated = {name: each.model_dump() for name, each in truth.attributes.items()}
            setup["causes"] = digest(stated, truth.marks.to_numpy().tolist())
        if model:
            setup |= model.model_dump(mode="json") | {"lm": _unless_url(model.lm)}
        if entry.options:
            setup["options"] = entry.options
        if entry.memory_from:
            setup["memory"] = digest([each.setup for each in self._remembered])
        return setup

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

    def call(self, method: Method, lm: dspy.BaseLM | None) -> tuple[list[str], list[Label], Config]:
        grid, train = self.grid, self.task.train
        config = Config(
            task=self.task.question,
            label_descriptions=self.task.meanings,
            kind=train.target.kind,
            groups=train.group_ids,
            method=method,
            effort=grid.effort_of(self.cell.method),
            lm=lm,
            reader=grid.methods[self.cell.method].reader,
            holdout=None,  # so that the test rows are the same whatever the budget leaves
            budget=grid.budget,
            run_dir=self.folder / _RUN,
            seed=self.cell.seed,
            **grid.methods[self.cell.method].options,
        )
        return train.texts, train.target.decode(train.targets), config

    @property
    def contender(self) -> Method | Baseline | Statements:
        return self.grid.contender(self.cell.method, self.folder / _MEMORY)

    def outcome(self, lm: dspy.BaseLM | None) -> Outcome:
        if isinstance(contender := self.contender, Baseline):
            with _metered() as cost:
                outputs = contender.outputs(self.task, lm, self.cell.seed)
            fitted_rows = contender.fitted_rows(self.task)
            return self._scored(outputs, not contender.uses_lm, cost=cost, fitted_rows=fitted_rows)
        if isinstance(contender, Statements):
            return self._read_statements(contender, lm)
        result = self._discover(contender, lm)
        state, texts = result._state, self.task.test.texts
        with _metered() as test_cost:
            raw, problems = state.uncut.read(texts, test_cost)
            table, hybrid = state.record.values_of(raw), state.hybrid
            values = table.to_numpy()
            model = hybrid.record.model if hybrid else state.record.model
            outputs = model.decided(
                hybrid.outputs(values, texts) if hybrid else model.outputs(values)
            )
        if self.grid.methods[self.cell.method].reader:
            result.close()  # otherwise its reader is the model, which later cells need
        notes = [*state.record.notes, *problems]
        judge = connect(self.grid.judge) if self.grid.judge else lm
        judged = judge_features(self.task, result.features, table, judge, notes)
        if self.task.truth:
            record = state.record
            scores = Scores.of(state.features, record.reader, record.cuts or {}, state.raw, raw)
            save_scores(self.folder, scores)
            judged |= scores.against_truth(self.task)
        return self._scored(
            outputs,
            has_probabilities=True,
            cost=result.cost,
            test_cost=test_cost,
            stop_reason=state.record.discovery.stop_reason,
            fitted_rows=state.record.rows["fit"],
            notes=list(dict.fromkeys(notes)),
            **judged,
        )

    def _read_statements(self, contender: Statements, lm: dspy.BaseLM | None) -> Outcome:
        model, notes = self.grid.methods[self.cell.method].reader or lm, list[str]()
        with _metered() as cost:
            scores = contender.scores(self.task, model, self.cell.seed, cost, notes)
        save_scores(self.folder, scores)
        return self._scored(
            scores.outputs(self.task),
            has_probabilities=True,
            cost=cost,
            fitted_rows=len(scores.fitted_rows),
            notes=notes,
            **scores.against_truth(self.task),
        )

    def _scored(self, outputs: np.ndarray, has_probabilities: bool, **more: Any) -> Outcome:
        scored, figures = score(self.task, outputs, has_probabilities)
        return Outcome(metric=scored.metric, interval=scored.interval, figures=figures, **more)

    def _discover(self, method: Method, lm: dspy.BaseLM | None) -> Result:
        run, begun = self.folder / _RUN, self.folder / _BEGUN
        setup = digest(self.setup, self.model_names(lm)).encode()
        is_same = begun.is_file() and begun.read_bytes() == setup
        record = load_record(run) if is_same else None
        if record and record.discovery.stop_reason != "interrupted":
            return load(run, reader=self.grid.methods[self.cell.method].reader or lm)
        if not is_same or self.grid.budget.seconds:  # a resumed run would get its seconds twice
            shutil.rmtree(run, ignore_errors=True)
        write_whole(begun, setup)
        self._fill_memory()
        return api.run(*self.call(method, lm))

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
def _metered() -> Iterator[Cost]:
    meter = Meter(Budget(), Cost())
    with context.using(meter=meter):
        yield meter.cost
    meter.cost.seconds = round(meter.seconds, 1)


def _unless_url(source: str | None) -> str | None:
    """A server may come back at another address."""
    return f"a server#{source.partition('#')[2]}" if source and "://" in source else source
