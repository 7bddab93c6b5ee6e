"""Runs a search until it ends or must stop, and reads what its result needs."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import pandas as pd

from featopt.data.covariates import IS_SCORED
from featopt.data.dataset import Dataset
from featopt.errors import BudgetError
from featopt.features.feature import Feature
from featopt.fitted.rows import Rows
from featopt.runtime import progress
from featopt.runtime.budget import Meter, Stop
from featopt.search.base import Discovery, Method, Problem

READS_IN_DRAFT = "The run ended before larger models could check the values"
STOPPED_EARLY = "The search stopped early, to keep within its budget of"

_ROWS_AT_ONCE = 8  # once all of them do not fit the budget
_MIN_ROWS = 10


@dataclass(frozen=True)
class SearchOutcome:
    discovery: Discovery
    raw: pd.DataFrame  # on `rows.fit`
    cuts: dict[str, float]
    rows: Rows
    problem: Problem  # with the reader that gave the scores


def search_and_read(
    settings: Method, problem: Problem, rows: Rows, meter: Meter, read: Sequence[Feature] = ()
) -> SearchOutcome:
    """`read` are the features of a result that this search goes on from."""
    n_held = meter.holdout_rows = len(rows.holdout or ())
    # A search reads the select rows itself, unless it reads them only in draft.
    meter.unread_fit_rows = len(rows.fit) - len(rows.select) * (problem.drafted is problem)
    meter.reserve_for(len(problem.required) + 1)
    try:
        if len(problem.required) < settings.n_features:
            discovery = settings.search(problem)
        else:
            discovery = Discovery(features=problem.required, trials=[], rejected=[])
    except Stop as reached:
        discovery = _stopped(problem, reached, meter)
    meter.unread_fit_rows = 0
    meter.reserve_for(0)
    if n_held and not problem.values.reader.joint:
        discovery = _within(discovery, problem, meter.affordable_reads / n_held)
    meter.cost.search_reads, found = meter.cost.reads, discovery.features
    problem.best.so_far = lambda: discovery
    progress.show_best([each.description for each in found])
    progress.show_activity("")  # the search's last one is over

    problem = problem.shortlisted(found)
    meter.reserve_for(sum(not each.code for each in found))
    fit, stop = _affordable(problem, rows.fit, found, "Reading for the final model")
    if stop and len(fit) < len(rows.select) and problem.drafted is not problem:
        # A search has read the select rows in draft. Those are worth more than a few read well.
        drafted = problem.values.draft.known_rows(rows.fit.texts, found)
        if read:
            problem.notes.append("The budget left no room to read the new features in full.")
            found, fit = list(read), rows.fit
            discovery = discovery.model_copy(update={"features": found})
        elif len(drafted) > len(fit):
            problem, fit = _in_draft(problem), rows.fit.take_whole(drafted)
    if stop and len(fit) < _MIN_ROWS:
        raise too_small(stop, meter)
    raw = _checked_values(problem, fit, found)
    cuts = problem.evaluator.calibration.cuts(found, fit.texts, raw)
    meter.reserve_for(0)
    holdout, held_stop = _affordable_holdout(problem, rows.holdout, found)
    if (stop := stop or held_stop) and discovery.stop_reason == "completed":
        discovery = discovery.model_copy(update={"stop_reason": f"{stop.reason} budget"})
    if len(fit) < len(rows.fit):
        problem.notes.append(
            f"The budget let the model fit {len(fit)} of {len(rows.fit)} rows, so it is weaker "
            "than these features allow."
        )
    held = _checked_values(problem, holdout, found) if holdout else pd.DataFrame()
    rows = replace(rows.cut_to(fit, holdout), holdout_raw=held)
    return SearchOutcome(discovery, raw, cuts, rows, problem)


def with_unlabelled_read(found: SearchOutcome) -> SearchOutcome:
    """Last of all, since a result can do without."""
    if not (sample := found.rows.unlabelled):
        return found
    features, problem = found.discovery.features, found.problem
    try:
        raw = problem.values.table(sample.texts, features, "Reading rows with no label")
    except Stop:
        problem.notes.append("The budget ended, so the shares are of the labelled rows alone.")
        return replace(found, rows=replace(found.rows, unlabelled=None))
    return replace(found, rows=replace(found.rows, unlabelled_raw=raw))


def found_before_interruption(problem: Problem, rows: Rows, meter: Meter) -> SearchOutcome | None:
    """Asks no model anything, and leaves the holdout for the run that resumes this one."""
    meter.is_interrupted = True
    if (discovery := problem.best.so_far()) is None:
        return None
    features = discovery.features
    known, drafted = (
        each.values.known_rows(rows.fit.texts, features) for each in (problem, problem.drafted)
    )
    if len(known) < min(len(drafted), len(rows.select)):
        problem, known = _in_draft(problem), drafted
    if len(fit := rows.fit.take_whole(known)) < _MIN_ROWS:
        return None
    problem.notes.append("The run was interrupted. These are its best features until then.")
    raw = problem.values.table(fit.texts, features)
    return SearchOutcome(
        discovery.model_copy(update={"stop_reason": "interrupted"}),
        raw,
        problem.evaluator.calibration.cuts(features, fit.texts, raw),
        Rows(rows.propose, rows.select, fit, None),
        problem,
    )


def _in_draft(problem: Problem) -> Problem:
    problem.notes.append(
        f"{READS_IN_DRAFT}, so {problem.values.reader.record.model} reads alone, and less well."
    )
    return problem.drafted


def _stopped(problem: Problem, stop: Stop, meter: Meter) -> Discovery:
    if (discovery := problem.best.so_far()) is None:
        raise too_small(stop, meter) from None
    problem.notes.append(f"{STOPPED_EARLY} {stop.reason}.")
    return discovery.model_copy(update={"stop_reason": f"{stop.reason} budget"})


def _within(discovery: Discovery, problem: Problem, most_read: float) -> Discovery:
    """Fewer features, scored on the whole holdout, are worth more than many on a part of it."""
    asked = [each for each in discovery.features if not each.code]
    room = max(int(min(most_read, len(asked))), 1)
    # A list is in the order in which its features were chosen.
    if not (spare := [each for each in asked[room:] if each not in problem.required]):
        return discovery
    problem.notes.append(f"The budget left no room for: {', '.join(x.name for x in spare)}.")
    kept = [each for each in discovery.features if each not in spare]
    return discovery.model_copy(update={"features": kept})


def too_small(stop: Stop, meter: Meter) -> BudgetError:
    return BudgetError(
        f"The budget of {getattr(meter.budget, stop.reason):,g} {stop.reason} is too small: it ran "
        "out before any usable feature was found. Raise it and run this again; what was read is "
        "kept. `featopt.estimate` (--dry-run) gives the cost of a whole run."
    )


def _affordable(
    problem: Problem, data: Dataset, features: list[Feature], title: str
) -> tuple[Dataset, Stop | None]:
    """Reads as many of the rows as the budget allows, from the first on."""
    try:
        problem.values.table(data.texts, features, title)
        return data, None
    except Stop as stop:
        with suppress(Stop):
            for start in range(0, len(data), _ROWS_AT_ONCE):
                problem.values.table(data.texts[start : start + _ROWS_AT_ONCE], features, title)
        return data.take_whole(problem.values.known_rows(data.texts, features)), stop


def _affordable_holdout(
    problem: Problem, holdout: Dataset | None, features: list[Feature]
) -> tuple[Dataset | None, Stop | None]:
    if holdout is None:
        return None, None
    # A user's holdout may be sorted by label, and a part of it must be a fair sample.
    shuffled = holdout.shuffled(problem.seed)
    read, stop = _affordable(problem, shuffled, features, "Reading the holdout")
    if stop is None:
        return holdout, None
    problem.notes.append(f"The budget covered {len(read)} of the {len(holdout)} holdout rows.")
    return read if read.flags(IS_SCORED).sum() >= _MIN_ROWS else None, stop


def _checked_values(problem: Problem, data: Dataset, features: list[Feature]) -> pd.DataFrame:
    table = problem.values.table(data.texts, features)
    asked = [column for each in features if not each.code for column in each.columns]
    if asked and table[asked].isna().all(axis=1).mean() > 0.5:
        raise problem.values.too_many_failures("the rows that fit or score the model")
    return table
