"""The first hypotheses: from personas, from contrasts in the data, and from earlier tasks."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import dspy
import numpy as np

from featopt.data.dataset import Dataset
from featopt.errors import PromptTooLongError
from featopt.modules.autoqual.hypotheses import (
    ContrastAnalyst,
    HypothesisMerger,
    MemoryAdapter,
    PersonaProposer,
)
from featopt.modules.prompting import LabelledText, shorten
from featopt.modules.role import Role
from featopt.runtime import progress
from featopt.search.autoqual.parameters import AutoQualParameters
from featopt.search.base import Problem
from featopt.search.interleave import interleave
from featopt.search.wording import fresh_hypotheses, without_copies

Request = Callable[[], dspy.Prediction]

_MERGED_AT_ONCE = 40


def first_hypotheses(settings: AutoQualParameters, problem: Problem, role: Role) -> list[str]:
    progress.show_activity("thinking of features")
    requests = [
        *_from_memory(settings, problem),
        *_from_contrasts(settings, problem),
        *_from_personas(settings, problem, role),
    ]
    lists = role.ask_each(lambda ask: without_copies(ask().properties), requests)
    if failed := lists.count(None):
        problem.notes.append(f"Requests for hypotheses that got a bad reply: {failed}.")
    # Sources take turns, so that a cut takes evenly from each.
    raw = fresh_hypotheses(interleave(*filter(None, lists)), [])
    merged = _merged(raw, settings.hypotheses, role) if settings.merge else raw
    return (merged or raw)[: settings.hypotheses]


def contrasts(rows: Dataset, seed: int) -> Iterator[tuple[list[int], list[int], str, str]]:
    """The target's pairs of sides, with their rows in a random order."""
    order = np.random.default_rng(seed).permutation(len(rows))
    for high, low, upper, lower in rows.target.contrasts(rows.targets[order]):
        yield order[high].tolist(), order[low].tolist(), upper, lower


def _from_contrasts(settings: AutoQualParameters, problem: Problem) -> Iterator[Request]:
    if not settings.contrasts:
        return
    rows = problem.propose
    analyst: Any = ContrastAnalyst(settings.ideas_per_prompt)
    pairs = list(contrasts(rows, problem.seed))
    if len(pairs) > settings.contrasted_classes:
        problem.notes.append(
            f"Only {settings.contrasted_classes} of the {len(pairs)} classes were "
            "contrasted with the rest. Raise `contrasted_classes` for more."
        )

    def shown(chosen: list[int]) -> list[LabelledText]:
        examples = rows.take(chosen[: settings.examples_per_side]).examples
        return [(shorten(text, settings.example_chars), label) for text, label in examples]

    for high, low, upper, lower in pairs[: settings.contrasted_classes]:
        if not high or not low:
            continue
        # Interleaved, since examples are dropped from the end if the prompt is too long.
        both = list(interleave(shown(high), shown(low)))
        ask = partial(analyst, task=problem.task)
        yield partial(ask, examples=both, request=f"What sets the texts {upper} apart?")
        yield partial(ask, examples=shown(high), request=f"What do these texts {upper} share?")
        yield partial(ask, examples=shown(low), request=f"What do these texts {lower} share?")


def _from_personas(settings: AutoQualParameters, problem: Problem, role: Role) -> Iterator[Request]:
    proposer: Any = PersonaProposer(settings.ideas_per_prompt)
    for persona in problem.personas(role, settings.personas):
        yield partial(proposer, task=problem.task, expert=persona)


def _from_memory(settings: AutoQualParameters, problem: Problem) -> Iterator[Request]:
    adapter: Any = MemoryAdapter(settings.ideas_per_prompt)
    for earlier in problem.recalled:
        yield partial(adapter, earlier_tasks=earlier.summary(), new_task=problem.task)


def _merged(raw: list[str], most: int, role: Role) -> list[str]:
    progress.show_activity("merging hypotheses")
    groups = [raw[at : at + _MERGED_AT_ONCE] for at in range(0, len(raw), _MERGED_AT_ONCE)]

    def merge(group: list[str]) -> list[str]:
        share = min(len(group), -(-most * len(group) // len(raw)))
        listed = "\n".join(f"- {each}" for each in group)
        merger = HypothesisMerger(share, (share + 1) // 2)
        try:
            return merger(draft_list=listed).properties
        except PromptTooLongError:
            return group

    replies = role.ask_each(merge, groups)
    return fresh_hypotheses(
        [x for new, old in zip(replies, groups, strict=True) for x in new or old], []
    )
