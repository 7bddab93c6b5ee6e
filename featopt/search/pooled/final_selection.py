"""The pooled search's last step: its list, and what the user should know of it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from statistics import fmean

import numpy as np

from featopt.data.task import TaskSpec
from featopt.features.encoding import is_scored
from featopt.features.feature import Feature
from featopt.features.key_words import key_word_feature
from featopt.runtime import progress
from featopt.runtime.budget import Stop
from featopt.search.base import Problem, Stability, Trial
from featopt.search.pooled.key_words import KeyWords
from featopt.search.pooled.pool import Pool
from featopt.search.pooled.selection import Selector
from featopt.search.pooled.stability import resamples
from featopt.search.pooled.synonyms import Group
from featopt.search.pooled.training_rows import TrainingRows

_WIDER = 1.3  # times as many texts


def final_selection(
    problem: Problem, pool: Pool, finalists: list[Feature]
) -> tuple[list[Feature], Selector]:
    """On the values of the whole reader, where it reads, in place of the stand-ins'. The selector
    has those values."""
    progress.show_activity("choosing the final list")
    rows, selector = pool.rows, pool.selector
    if not problem.shortlists(finalists):  # those values depend on the list, so they wait for it
        selector = _read_in_full(problem, rows, selector, problem.required + finalists)
        with suppress(Stop):
            finalists, selector = _narrowed(problem, pool, finalists, selector)
    return selector.choose(problem.required, finalists, pool.places), selector


def _narrowed(
    problem: Problem, pool: Pool, finalists: list[Feature], selector: Selector
) -> tuple[list[Feature], Selector]:
    """A vague wording may fit one cause in draft, and in full claim the texts of others too.
    It then gives way to a near-equivalent that predicts as well."""
    drafted, read = pool.selector, pool.rows.places(problem.final)
    for feature in filter(is_scored, finalists):
        now, before = (np.nanmean(x.blocks[feature][read]) for x in (selector, drafted))
        if not now > _WIDER * before:
            continue
        others = [x for x in pool.chosen if x != feature]
        twins = [x for x in drafted.twins(feature, pool.members) if x not in finalists]
        rival = selector.best(others, twins)
        if rival and selector.matches(rival, feature, others) and pool.passes_checks(rival):
            selector = _read_in_full(problem, pool.rows, selector, [rival])
            if selector.matches(rival, feature, others):
                finalists = [rival if x == feature else x for x in finalists]
    return finalists, selector


def key_words_beside(
    problem: Problem, pool: Pool, chosen: list[Feature], most: int
) -> dict[Feature, Stability]:
    """For what the reader's own values leave, since a word also mends its misses."""
    rows, selector = pool.rows, pool.selector
    with suppress(Stop):
        selector = _read_in_full(problem.shortlisted(chosen), rows, selector, chosen)
    progress.show_activity("choosing key words")
    listed = np.hstack([np.zeros((len(rows.data), 0)), *(selector.blocks[x] for x in chosen)])
    miner = KeyWords(rows.data.texts, rows.labels, listed, problem.embed, problem.seed)
    taken, found = {each.name for each in (*chosen, *pool.members)}, dict[Feature, Group]()
    with suppress(Stop):
        for group in miner.groups(np.arange(len(listed))):
            if len(chosen) + len(found) >= most:
                break
            feature = key_word_feature(miner.words(group), taken)
            taken.add(feature.name)
            if problem.exclusions([feature], pool.admission.rejected):
                found[feature] = group
    again = [
        set(chain.from_iterable(islice(miner.groups(each), most - len(chosen))))
        for each in (resamples(rows.data.group_ids, problem.seed) if found else ())
    ]
    return {
        feature: Stability(frequency=fmean(group[0] in each for each in again), equivalents=[])
        for feature, group in found.items()
    }


def _read_in_full(
    problem: Problem, rows: TrainingRows, selector: Selector, features: list[Feature]
) -> Selector:
    asked, blocks = [each for each in features if not each.code], dict(selector.blocks)
    problem.values.table(problem.final.texts, asked)  # together, in full batches
    for feature in asked:
        blocks[feature] = blocks[feature].copy()
        read = problem.evaluator.inputs([feature], problem.final.texts)
        blocks[feature][rows.places(problem.final)] = read
    return replace(selector, blocks=blocks)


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
