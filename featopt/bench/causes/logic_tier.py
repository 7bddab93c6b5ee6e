"""The search-logic tier: the real mining and selection, between an oracle's two ends."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dspy
from sklearn.utils.parallel import Parallel, delayed

from featopt.bench.causes.embeddings import StoredEmbedder
from featopt.bench.causes.oracle import Labelled, Noise, OracleProposer, OracleReader
from featopt.bench.causes.plan import CausesGrid
from featopt.bench.cell import CellRun, cpu_since, metered
from featopt.bench.checks import is_done
from featopt.bench.record import Outcome, cells_in, save_cell
from featopt.bench.rows import Task
from featopt.bench.runner import cache_as_asked, in_a_line, record_of
from featopt.bench.scores import Scores
from featopt.bench.tracing import Tracer
from featopt.engines.helper_models import NONE
from featopt.errors import NoFeatureError
from featopt.fitted.rows import Rows
from featopt.pipeline.job import prepare
from featopt.readers.entailment import EntailmentReader
from featopt.readers.value_source import ValueSource
from featopt.runtime import progress
from featopt.search.base import Discovery, Problem
from featopt.search.evaluator import Evaluator
from featopt.search.pooled.trace import recording
from featopt.store.locking import locked


def run_logic_tier(grid: CausesGrid, data: Path | None, out: Path, jobs: int) -> int:
    """Each set runs in a process of its own. Returns the count of cells that failed."""
    tasks = {name: grid.task(name, data) for name in grid.data}
    with locked(out):
        work = (delayed(_run_set)(grid, name, task, out) for name, task in tasks.items())
        for lines in Parallel(n_jobs=jobs, return_as="generator_unordered")(work):
            for line in lines:
                progress.say(line)
    return sum(bool(each.error) for each in cells_in(out) if each.data in tasks)


def _run_set(grid: CausesGrid, name: str, task: Task, out: Path) -> list[str]:
    embed, labelled, lines = (
        StoredEmbedder(name, task, grid.options["embedder"]),
        Labelled(task),
        [],
    )
    with cache_as_asked(grid), progress.display(verbose=False):
        for cell in (each for each in grid.cells() if each.data == name):
            if not is_done(run := _OracleRun(grid, cell, {name: task}, out, labelled, embed)):
                save_cell(run.folder, record := record_of(run, None, None))
                lines.append(cell.name + in_a_line(record))
    embed.save()
    return lines


@dataclass(frozen=True, eq=False)
class _OracleRun(CellRun):
    grid: CausesGrid
    labelled: Labelled
    embed: StoredEmbedder

    def outcome(self, lm: dspy.BaseLM | None) -> Outcome:
        """It skips all of a run but the search: the first look, the rationales and the saving."""
        task, noise, seed = self.task, Noise(*self.grid.options["noise"]), self.cell.seed
        proposer = OracleProposer(self.labelled, noise.proposer, seed)
        # Its errors are the same at every seed, as a real reader's are.
        reader = EntailmentReader(OracleReader(self.labelled, noise.reader, seed=0))
        unloaded = {"reader": None, "judge": "none", "embedder": "none", "run_dir": None}
        job, started = prepare(*self.call(proposer.lm, **unloaded)), time.process_time()
        splits = job.splits
        try:
            with metered() as cost, recording() as example_sets:
                values = ValueSource(reader, cost)
                problem = Problem(
                    spec=job.spec,
                    propose=splits.propose,
                    select=splits.select,
                    final=Rows(splits.propose, splits.select, splits.fit, None).searched,
                    evaluator=Evaluator(values, None, job.metric, job.spec.class_shares, []),
                    embed=None if self.embed.name.lower() == NONE else self.embed,
                    recalled=[],
                    lms=job.models.lms,
                    seed=seed,
                )
                given = Discovery(features=problem.required, trials=[], rejected=[])
                discovery = job.settings.search(problem) if self.is_traced else given
                scores = _scores(problem, discovery, task)
        except NoFeatureError as error:
            return self.empty_list(Tracer(task, example_sets, values, None), cost, error)
        more: dict[str, Any] = {"cpu_seconds": cpu_since(started), **scores.against_truth(task)}
        if self.is_traced:
            tracer = Tracer(task, example_sets, ValueSource(reader, cost.model_copy()), None)
            more |= tracer.fields(discovery, more["recovery"])
        fitted_rows = len(scores.fitted_rows)
        return self._scored(scores.outputs(task), True, cost=cost, fitted_rows=fitted_rows, **more)


def _scores(problem: Problem, discovery: Discovery, task: Task) -> Scores:
    features, values, fit = discovery.features, problem.values, problem.final
    fitted = values.table(fit.texts, features)
    cuts = problem.evaluator.calibration.cuts(features, fit.texts, fitted)
    test = values.table(task.test.texts, features)
    return Scores.of(features, values.reader.record, cuts, fitted.set_axis(fit.rows), test)
