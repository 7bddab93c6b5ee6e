"""Goes through a grid's cells, one model at a time."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import groupby
from pathlib import Path

import dspy

from featopt.bench import machine
from featopt.bench.cell import CellRun
from featopt.bench.checks import check_can_run, is_done
from featopt.bench.grid import NO_MODEL, Grid, read_grid
from featopt.bench.record import CellRecord, load_cell, save_cell
from featopt.bench.summary import write_summary
from featopt.engines.connect import connect, engine_of
from featopt.engines.vllm import VLLM
from featopt.errors import FeatoptError, InputError, ModelError
from featopt.fitted.outputs import check_bench_output
from featopt.runtime import progress
from featopt.store.cache import FOLDER_VARIABLE
from featopt.store.locking import locked


class Bench:
    """Making one checks the grid, its data and its models, and spends no model time."""

    def __init__(
        self,
        grid: Path | Grid,
        out: Path,
        data: Path | None,
        only: list[str],
        summarise: Callable[[], object] | None = None,
    ) -> None:
        """`summarise` writes the tables, in place of a grid's own."""
        self.grid, beside = (
            (grid, Path()) if isinstance(grid, Grid) else (read_grid(grid), grid.parent)
        )
        self.out, self._summarise = out, summarise or (lambda: write_summary(self.grid, out))
        cells, chosen = self.grid.cells(), set(self.grid.matching(only))
        if summarise is None:
            check_bench_output(out, self.grid.data)
        # Finished cells are checked even if they are not chosen, since they share the tables.
        finished = {x for x in cells if load_cell(out / "cells" / x.name)}
        needed = {y.data for x in chosen | finished for y in (x, *self.grid.remembered_by(x))}
        tasks = {x: self.grid.task(x, data, beside) for x in self.grid.data if x in needed}
        self.notes = [f"{name}: {note}" for name in tasks for note in tasks[name].notes]
        known = [CellRun(self.grid, x, tasks, out) for x in cells if x in chosen or x in finished]
        done = [run for run in known if is_done(run)]
        self.runs = [run for run in known if run.cell in chosen]
        self.waiting = [run for run in self.runs if run not in done]
        wanted = dict.fromkeys(run.cell.model for run in self.waiting if run.cell.model != NO_MODEL)
        self.lms = {name: _connect(self.grid, name) for name in wanted}
        for run in {(x.cell.model, x.cell.data, x.cell.method): x for x in self.waiting}.values():
            check_can_run(run, self.lms.get(run.cell.model), done)

    def run(self) -> list[CellRecord]:
        """The cells that failed. The summary is written after each cell."""
        # What was begun before goes last, so that a cell that kills the process blocks no other.
        later = [x for x in self.waiting if x.folder.exists()]
        later += [x for x in self.waiting if x not in later and self._needs_others(x)]
        later.sort(key=self._needs_others)
        ordered = [run for run in self.waiting if run not in later] + later
        with cache_as_asked(self.grid):
            for model, runs in groupby(ordered, lambda run: run.cell.model):
                self._run_with(self._lm_of(model), list(runs))
        self._summarise()
        return [x for run in self.runs if (x := load_cell(run.folder)) and x.error]

    def _lm_of(self, model: str) -> dspy.BaseLM | None:
        """A managed server is named anew, so that it leaves the default reader room on its card.
        It would otherwise count only the models of the checks, which are gone."""
        lm = self.lms.get(model)
        return _connect(self.grid, model) if lm and isinstance(engine_of(lm), VLLM) else lm

    def _run_with(self, lm: dspy.BaseLM | None, runs: list[CellRun]) -> None:
        engine, failure = lm and engine_of(lm), None
        try:
            for run in runs:
                with ExitStack() as stack:
                    try:
                        stack.enter_context(locked(run.folder))
                    except InputError as error:
                        progress.say(f"{run.cell.name} is skipped. {error}")
                        continue
                    if is_done(run):
                        continue
                    place = f"{self.runs.index(run) + 1} of {len(self.runs)}"
                    progress.say(f"Cell {place}: {run.cell.name}")
                    failure = failure or _failure_to_start(engine)
                    save_cell(run.folder, record := record_of(run, lm, failure))
                progress.say(in_a_line(record))
                self._summarise()
        finally:
            if engine:
                engine.close()

    def _needs_others(self, run: CellRun) -> bool:
        return bool(self.grid.methods[run.cell.method].memory_from)


def _connect(grid: Grid, name: str) -> dspy.BaseLM | None:
    if (entry := grid.models[name]).lm is None:
        return None
    is_managed = entry.lm.startswith("vllm:")
    try:
        return connect(
            VLLM(entry.lm.removeprefix("vllm:"), **entry.vllm) if is_managed else entry.lm
        )
    except FeatoptError as error:
        raise type(error)(f"models.{name}: {error}") from None


def _failure_to_start(engine: object) -> str | None:
    """The start is no part of a cell's time."""
    try:
        if isinstance(engine, VLLM):
            engine.start()
    except ModelError as error:
        return str(error)
    return None


def record_of(run: CellRun, lm: dspy.BaseLM | None, failure: str | None) -> CellRecord:
    outcome, names, versions = None, {}, machine.versions(None if failure else lm)
    if failure is None:
        try:
            names = run.model_names(lm)
            outcome = run.outcome(lm)
        except FeatoptError as error:
            failure = str(error)
        except Exception as error:  # whatever went wrong, the other cells can still run
            failure = f"{type(error).__name__}: {error}"
    return CellRecord(
        **vars(run.cell),
        setup=run.setup,
        model_names=names,
        rows={"train": len(run.task.train), "test": len(run.task.test)},
        hardware=machine.hardware(),
        versions=versions,
        outcome=outcome,
        error=failure,
    )


def in_a_line(record: CellRecord) -> str:
    if (outcome := record.outcome) is None:
        return f"  failed: {record.error}"
    found = f"{len(x.causes)} of {x.n_causes} causes, " if (x := outcome.recovery) else ""
    score = f"{outcome.metric} {outcome.figures['score']:.2f}"
    return f"  {found}{score}, in {outcome.cost.seconds:,.0f} s"


@contextmanager
def cache_as_asked(grid: Grid) -> Iterator[None]:
    """With a cache, a cell's time and tokens would depend on the cells before it."""
    before = os.environ.get(FOLDER_VARIABLE, "")
    os.environ[FOLDER_VARIABLE] = before if grid.cache else "none"
    try:
        yield
    finally:
        os.environ[FOLDER_VARIABLE] = before
