"""What each cell will cost, from filler of its set's size. It needs no data and no model."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from featopt.bench.causes.plan import CausesGrid
from featopt.bench.cell import CellRun
from featopt.bench.grid import Cell
from featopt.bench.record import load_cell
from featopt.bench.rows import Task
from featopt.bench.sets.catalogue import catalogue
from featopt.bench.sets.folder import about_set, data_folder
from featopt.bench.stand_in_lm import StandInLM
from featopt.bench.truth import Truth
from featopt.data.intake import training_data
from featopt.forecast import forecast
from featopt.pipeline.plan import rounded

_USUAL_TEST_ROWS, _USUAL_CHARS, _USUAL_FEATURES = 500, 200, 6
_LETTERS = list("abcdefghijklmnopqrst     ")


def cost_lines(grid: CausesGrid, data: Path | None, out: Path, only: list[str]) -> Iterator[str]:
    """Of the cells that are not finished."""
    tasks = {name: _filler(grid, name, data) for name in grid.data}
    cells = grid.matching(only)
    known: dict[Cell, np.ndarray] = {}
    total, waiting = np.zeros(2), 0
    for run in (CellRun(grid, cell, tasks, out) for cell in cells):
        if not ((record := load_cell(run.folder)) and record.outcome):
            if (like := replace(run.cell, model="", seed=0)) not in known:
                known[like] = _cost(run)
            total, waiting = total + known[like], waiting + 1
            yield f"{run.cell.name}: {_in_words(known[like])}"
    yield f"Cells to run: {waiting} of {len(cells)}, with {_in_words(total)} in all."


def _cost(run: CellRun) -> np.ndarray:
    unloaded = {"reader": None, "judge": "none", "embedder": "none", "language": "en"}
    lm = StandInLM().lm
    texts, labels, config = run.call(lm, run_dir=None, verbose=False, **unloaded)
    estimate = forecast(texts, labels, config, is_timed=False)
    n_tested = min(run.grid.test_rows or _USUAL_TEST_ROWS, _USUAL_TEST_ROWS)
    reads = estimate.reads + n_tested * (config.n_features or _USUAL_FEATURES)
    return np.array([reads, reads * estimate.tokens / estimate.reads])


def _filler(grid: CausesGrid, name: str, data: Path | None) -> Task:
    chars = catalogue()[name].chars if name in catalogue() else _USUAL_CHARS
    letters = np.random.default_rng(0).choice(_LETTERS, (grid.train_rows or 0, chars))
    texts = list(map("".join, letters.tolist()))
    rows = training_data(
        texts, [("odd", "even")[at % 2] for at in range(len(texts))], None, None, []
    )
    truth = Truth(dict(about_set(name, data_folder(data)).attributes), pd.DataFrame())
    return Task("Which is it?", {}, rows, rows, [], truth)


def _in_words(cost: np.ndarray) -> str:
    return f"about {rounded(cost[0]):,} reads and {rounded(cost[1]):,} tokens"
