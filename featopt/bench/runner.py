"""Goes through a grid's cells, one model at a time."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from fnmatch import fnmatchcase
from itertools import groupby
from pathlib import Path

import dspy

from featopt import progress
from featopt.bench import machine
from featopt.bench.cell import CellRun
from featopt.bench.grid import NO_MODEL, Grid, read_grid
from featopt.bench.mipro import MIPRO
from featopt.bench.peers import Peer
from featopt.bench.record import CellRecord, load_cell, save_cell
from featopt.bench.rows import load_task
from featopt.bench.summary import write_summary
from featopt.engines.connect import connect, engine_of
from featopt.engines.vllm import VLLM
from featopt.errors import FeatoptError, InputError, ModelError
from featopt.lineup import line_up
from featopt.search.base import Method
from featopt.store.cache import FOLDER_VARIABLE
from featopt.store.run_folder import check_writable, locked


class Bench:
    """Making one checks the grid, its data and its models, and spends no model time."""

    def __init__(self, file: Path, out: Path, data: Path | None, only: list[str]) -> None:
        self.grid, self.out = read_grid(file), out
        cells = self.grid.cells()
        for pattern in only:
            if not any(_matches(cell.name, pattern) for cell in cells):
                raise InputError(f"No cell matches {pattern!r}. One is named {cells[0].name}.")
        check_writable(out)
        self.chosen = [x for x in cells if not only or any(_matches(x.name, y) for y in only)]
        uses_memory = any(self.grid.methods[x.method].memory_from for x in self.chosen)
        names = dict.fromkeys(x.data for x in (cells if uses_memory else self.chosen))
        tasks = {name: load_task(self.grid, name, data or file.parent) for name in names}
        self.notes = [f"{name}: {note}" for name in tasks for note in tasks[name].notes]
        self.runs = [CellRun(self.grid, cell, tasks, out) for cell in self.chosen]
        self.waiting = [run for run in self.runs if not _is_done(run)]
        wanted = dict.fromkeys(run.cell.model for run in self.waiting if run.cell.model != NO_MODEL)
        self.lms = {name: _connect(self.grid, name) for name in wanted}
        for run in {(x.cell.model, x.cell.data, x.cell.method): x for x in self.waiting}.values():
            self._check(run)
        if self.waiting and self.grid.judge:
            connect(self.grid.judge)

    def run(self) -> list[CellRecord]:
        """The cells that failed. The summary is written after each cell."""
        # What was begun before goes last, so that a cell that kills the process blocks no other.
        later = [x for x in self.waiting if x.folder.exists()]
        later += [x for x in self.waiting if x not in later and self._needs_others(x)]
        later.sort(key=self._needs_others)
        ordered = [run for run in self.waiting if run not in later] + later
        with _cache_as_asked(self.grid):
            for model, runs in groupby(ordered, lambda run: run.cell.model):
                self._run_with(self.lms.get(model), list(runs))
        write_summary(self.grid, self.out)
        return [x for run in self.runs if (x := load_cell(run.folder)) and x.error]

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
                    if _is_done(run):
                        continue
                    place = f"{self.runs.index(run) + 1} of {len(self.runs)}"
                    progress.say(f"Cell {place}: {run.cell.name}")
                    failure = failure or _failure_to_start(engine)
                    save_cell(run.folder, record := _record_of(run, lm, failure))
                progress.say(_in_a_line(record))
                write_summary(self.grid, self.out)
        finally:
            if engine:
                engine.close()

    def _needs_others(self, run: CellRun) -> bool:
        return bool(self.grid.methods[run.cell.method].memory_from)

    def _check(self, run: CellRun) -> None:
        name, contender = run.cell.method, self.grid.contender(run.cell.method)
        try:
            if isinstance(contender, Peer):
                contender.check_can_run(self.lms[run.cell.model])
            if isinstance(contender, MIPRO) and not run.task.train.classes:
                raise InputError(f"It needs classes, and {run.cell.data} has a score.")
            if isinstance(contender, Method) and (reader := self.grid.methods[name].reader):
                line_up(contender, self.lms[run.cell.model], reader, []).close()
        except FeatoptError as error:
            raise type(error)(f"methods.{name}: {error}") from None


def _matches(name: str, pattern: str) -> bool:
    return fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern.rstrip('/')}/*")


def _is_done(run: CellRun) -> bool:
    if (record := load_cell(run.folder)) is None or record.outcome is None:
        return False
    if changed := [name for name, now in run.setup.items() if record.setup.get(name) != now]:
        raise InputError(
            f"{run.folder} holds a cell that ran with other {', '.join(changed)}. Name another "
            "folder, give the changed entry a new name, or delete its cells."
        )
    return True


def _connect(grid: Grid, name: str) -> dspy.BaseLM:
    entry = grid.models[name]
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


def _record_of(run: CellRun, lm: dspy.BaseLM | None, failure: str | None) -> CellRecord:
    outcome, versions = None, machine.versions(None if failure else lm)
    if failure is None:
        try:
            outcome = run.outcome(lm)
        except FeatoptError as error:
            failure = str(error)
        except Exception as error:  # whatever went wrong, the other cells can still run
            failure = f"{type(error).__name__}: {error}"
    return CellRecord(
        **vars(run.cell),
        setup=run.setup,
        rows={"train": len(run.task.train), "test": len(run.task.test)},
        hardware=machine.hardware(),
        versions=versions,
        outcome=outcome,
        error=failure,
    )


def _in_a_line(record: CellRecord) -> str:
    if (outcome := record.outcome) is None:
        return f"  failed: {record.error}"
    return f"  {outcome.metric} {outcome.figures['score']:.2f}, in {outcome.cost.seconds:,.0f} s"


@contextmanager
def _cache_as_asked(grid: Grid) -> Iterator[None]:
    """With a cache, a cell's time and tokens would depend on the cells before it."""
    before = os.environ.get(FOLDER_VARIABLE, "")
    os.environ[FOLDER_VARIABLE] = before if grid.cache else "none"
    try:
        yield
    finally:
        os.environ[FOLDER_VARIABLE] = before
