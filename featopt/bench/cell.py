"""One cell: a method or a baseline learns from the training rows, and predicts the test rows."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import dspy
import numpy as np

from featopt.bench.baselines import Baseline
from featopt.bench.grid import Cell, Grid
from featopt.bench.judging import judge_features, score
from featopt.bench.record import Outcome, load_cell
from featopt.bench.rows import Task
from featopt.budget import Budget, Meter
from featopt.cost import Cost
from featopt.engines.connect import connect
from featopt.errors import InputError
from featopt.remembering import leave_experience
from featopt.result import Result
from featopt.run import optimize
from featopt.search.base import Method
from featopt.store.memory import Memory
from featopt.store.run_folder import load_record

_RUN = "run"


@dataclass(frozen=True)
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
        if isinstance(grid.contender(self.cell.method), Method):
            setup |= entry.model_dump(mode="json", include={"memory_from"})
            setup |= grid.model_dump(mode="json", include={"budget", "cache"})
            setup |= {"effort": grid.effort_of(self.cell.method)}
            setup |= {"reader": _unless_url(entry.reader), "judge": _unless_url(grid.judge)}
        if model:
            setup |= model.model_dump(mode="json") | {"lm": _unless_url(model.lm)}
        return setup

    def outcome(self, lm: dspy.BaseLM | None) -> Outcome:
        contender = self.grid.contender(self.cell.method, **self._memory())
        if isinstance(contender, Baseline):
            with _metered() as cost:
                outputs = contender.outputs(self.task, lm, self.cell.seed)
            return self._scored(outputs, cost=cost)
        result = self._discover(contender, lm)
        state, texts = result._state, self.task.test.texts
        with _metered() as test_cost:
            table, problems = state.read(texts, test_cost)
            values, hybrid = table.to_numpy(), state.hybrid
            outputs = (
                hybrid.outputs(values, texts) if hybrid else state.record.model.outputs(values)
            )
        if self.grid.methods[self.cell.method].reader:
            result.close()  # otherwise its reader is the model, which later cells need
        notes = [*state.record.notes, *problems]
        judge = connect(self.grid.judge) if self.grid.judge else lm
        features, interpretability = judge_features(self.task, result.features, judge, notes)
        return self._scored(
            outputs,
            features=features,
            interpretability=interpretability,
            cost=result.cost,
            test_cost=test_cost,
            stop_reason=state.record.discovery.stop_reason,
            models=state.record.models,
            notes=list(dict.fromkeys(notes)),
        )

    def _scored(self, outputs: np.ndarray, **more: Any) -> Outcome:
        scored, figures = score(self.task, outputs)
        return Outcome(metric=scored.metric, interval=scored.interval, figures=figures, **more)

    def _discover(self, method: Method, lm: dspy.BaseLM | None) -> Result:
        grid, train, earlier = self.grid, self.task.train, load_cell(self.folder)
        # A resumed run would get its seconds twice, and one that failed may have been corrected.
        if grid.budget.seconds or (earlier and earlier.setup != self.setup):
            shutil.rmtree(self.folder / _RUN, ignore_errors=True)
        return optimize(
            train.texts,
            train.labels if train.classes else train.targets,
            task=self.task.question,
            label_descriptions=self.task.meanings,
            kind="classification" if train.classes else "regression",
            groups=train.units,
            method=method,
            effort=grid.effort_of(self.cell.method),
            lm=lm,
            reader=grid.methods[self.cell.method].reader,
            holdout=None,  # so that the test rows are the same whatever the budget leaves
            budget=grid.budget,
            run_dir=self.folder / _RUN,
            seed=self.cell.seed,
        )

    def _memory(self) -> dict[str, Path]:
        """The settings for a memory of what another entry found on every other data set."""
        if (source := self.grid.methods[self.cell.method].memory_from) is None:
            return {}
        shutil.rmtree(folder := self.folder / "memory", ignore_errors=True)
        wanted = {replace(self.cell, method=source, data=name) for name in self.grid.data}
        others = [x for x in self.grid.cells() if x in wanted and x.data != self.cell.data]
        if not others:
            raise InputError(f"{source} has no cell on another data set with this model and seed.")
        for other in (replace(self, cell=each) for each in others):
            finished, record = load_cell(other.folder), load_record(other.folder / _RUN)
            if not (finished and finished.outcome and record):
                raise InputError(f"Its memory needs the run of {other.cell.name}.")
            leave_experience(Memory(folder), other.task.described, record, other.task.train)
        return {"memory": folder}


@contextmanager
def _metered() -> Iterator[Cost]:
    meter = Meter(Budget(), Cost())
    with meter.running():
        yield meter.cost
    meter.cost.seconds = round(meter.seconds, 1)


def _unless_url(source: str | None) -> str | None:
    """A server may come back at another address."""
    return "a server" if source and "://" in source else source
