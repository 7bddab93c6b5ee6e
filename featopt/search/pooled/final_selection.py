"""The pooled search's last step: its list, and what the user should know of it."""

from collections.abc import Iterator

import numpy as np

from featopt.data.task import TaskSpec
from featopt.features.feature import Feature
from featopt.runtime import progress
from featopt.search.base import Problem, Trial
from featopt.search.pooled.pool import Pool
from featopt.search.pooled.selection import NULL_GAIN, Selector


def final_selection(
    problem: Problem,
    pool: Pool,
    chosen: list[Feature],
    statistics: list[Feature],
    n_features: int,
    may_read: bool = True,
) -> list[Feature]:
    """The final list. The statistics come last, so that none keeps out a feature that says
    why it works."""
    progress.show_activity("choosing the final list")
    problem, rows = problem if may_read else problem.drafted, problem.final
    # A pattern predicts on the rows that it was mined from, even if that was luck.
    rows = rows.take(np.flatnonzero(~np.isin(rows.rows, problem.propose.rows)))
    earlier = problem.earlier.features if problem.earlier else []
    incumbents = [each for each in earlier if each in pool.members]
    finalists = list(dict.fromkeys(chosen + incumbents + statistics))
    if not may_read:
        rows = rows.take(problem.values.known_rows(rows.texts, problem.required + finalists))
        if len(rows) < len(pool.screening_rows):
            return chosen
    broad = [each for each in finalists if each in pool.broad]
    selector = Selector(problem.evaluator, rows, NULL_GAIN)
    return selector.narrow_first(problem.required, finalists, broad, n_features)


def caveats(
    spec: TaskSpec, pool: Pool, trials: list[Trial], chosen: list[Feature]
) -> Iterator[str]:
    if failures := [trial.failure for trial in trials if trial.failure]:
        yield f"Trials that failed: {len(failures)}. {failures[0]}"
    if not pool.members:
        yield "No feature that the model proposed was admitted; `rejected` gives the reasons."
    if not all(spec.label_wordings):
        yield (
            "The labels are not words, so a feature that restates one is harder to catch. "
            "Give `label_descriptions` (--describe)."
        )
    if pool.gate.scorer_was_ignored:
        yield (
            "The scorer took a harmless control feature for the label, so its verdicts on "
            "leaks were set aside. Check that no feature restates the label."
        )
    if pool.unconfirmed & set(chosen):
        yield (
            "A second model confirmed none of the features, so their values may not mean what "
            "they say. Read the texts that score highest."
        )
