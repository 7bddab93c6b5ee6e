"""Judges a finished grid again from its stored scores, with today's cuts and no model."""

from pathlib import Path

from featopt.bench.cell import CellRun
from featopt.bench.checks import is_done
from featopt.bench.grid import read_grid
from featopt.bench.judging import score
from featopt.bench.record import CellRecord, load_cell, save_cell
from featopt.bench.rows import Task
from featopt.bench.scores import Scores, load_scores, save_scores
from featopt.bench.summary import write_summary
from featopt.errors import InputError
from featopt.fitted.outputs import check_bench_output


def replay(file: Path, stored: Path, out: Path, data: Path | None) -> int:
    """Returns the count of cells that had scores. Other finished cells are copied as they are."""
    grid = read_grid(file)
    if (out / "cells").exists():
        raise InputError(f"{out} already holds cells. Name a new folder for a replay.")
    check_bench_output(out, grid.data)
    tasks = {name: grid.task(name, data, file.parent) for name in grid.data}
    runs = [run for cell in grid.cells() if is_done(run := CellRun(grid, cell, tasks, stored))]
    found = {run: scores.recut() for run in runs if (scores := load_scores(run.folder))}
    if not found:
        raise InputError(f"{stored} holds no scores of this grid's cells.")
    for run in runs:
        record, folder = load_cell(run.folder), out / "cells" / run.cell.name
        assert record is not None
        if scores := found.get(run):
            record = rescored(record, scores, run.task)
            save_scores(folder, scores)
        save_cell(folder, record)
    write_summary(grid, out)
    return len(found)


def rescored(record: CellRecord, scores: Scores, task: Task) -> CellRecord:
    assert record.outcome is not None
    changed = scores.against_truth(task)
    # No stored score stands for an encoder's part in the predictions.
    if not record.setup["settings"].get("encoder"):
        scored, figures = score(task, scores.outputs(task), has_probabilities=True)
        changed |= {"interval": scored.interval, "figures": figures}
    return record.model_copy(update={"outcome": record.outcome.model_copy(update=changed)})
