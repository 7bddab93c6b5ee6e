"""The pooled search's last step: its list, and what the user should know of it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from featopt.data.task import TaskSpec
from featopt.evaluation.residual import scaled
from featopt.features.feature import Feature
from featopt.runtime import progress
from featopt.search.base import Problem, Trial
from featopt.search.pooled.pool import Pool
from featopt.search.pooled.selection import MIN_EVIDENCE, Selector

_MIN_Z_UNMINED = 1.0


def final_selection(
    problem: Problem, pool: Pool, finalists: list[Feature], most: int
) -> list[Feature]:
    """On the values of the whole reader, where it reads, in place of the stand-ins'."""
    progress.show_activity("choosing the final list")
    rows, selector = pool.rows, pool.selector
    blocks = dict(selector.blocks)
    asked = [each for each in problem.required + finalists if not each.code]
    if problem.shortlists(finalists):  # those values depend on the list, so they must wait for it
        asked = []
    problem.values.table(problem.final.texts, asked)  # together, in full batches
    for feature in asked:
        blocks[feature] = blocks[feature].copy()
        read = problem.evaluator.inputs([feature], problem.final.texts)
        blocks[feature][rows.places(problem.final)] = read
    selector = replace(selector, blocks=blocks)
    while True:
        chosen = selector.choose(problem.required, finalists, most)
        own = chosen[len(problem.required) :]
        support = {each: _support(each, chosen, selector, rows.n_mined) for each in own}
        if min(support.values(), default=np.inf) >= 1:
            return chosen
        weakest = min(own, key=lambda each: support[each])
        pool.admission.passes(weakest, "it does not predict on rows that it was not mined from")
        finalists = [each for each in finalists if each != weakest]


def _support(feature: Feature, chosen: list[Feature], selector: Selector, n_mined: int) -> float:
    """On the rows that nothing was mined from, as a share of what it needs. On the others, a
    pattern predicts even if that was luck, and a part of a cause mends a stand-in's misses."""
    others = [each for each in chosen if each != feature]
    mined, unmined = (selector.on_rows(x, chosen) for x in (slice(n_mined), slice(n_mined, None)))
    found, again = (
        x.residual(others).z_scores(scaled(x.blocks[feature])).ravel() for x in (mined, unmined)
    )
    # Picked on the mined rows alone, since among many classes the others would favour one by luck.
    strongest = np.abs(found).argmax()
    needed = MIN_EVIDENCE if any(unmined.overlaps(feature, x) for x in others) else _MIN_Z_UNMINED
    return float(again[strongest] * np.sign(found[strongest]) / needed)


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
    if any(each in pool.unconfirmed for each in chosen):
        yield (
            "A second model confirmed none of the features, so their values may not mean what "
            "they say. Read the texts that score highest."
        )
