"""Adjusted effects, periods, segments and sources, as tables and in words."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd

from featopt.data.covariates import CONTROLS, SEGMENTS, TIME
from featopt.evaluation.analysis import Slice, Sources
from featopt.evaluation.metrics import limits_of
from featopt.evaluation.resampling import Figure
from featopt.fitted.record import RunRecord
from featopt.runtime.percent import percent

_SLICE_NAMES = {TIME: "period", SEGMENTS: "segment"}
_HOW_THEY_DIFFER = {TIME: "changes over time", SEGMENTS: "differs between segments"}


def analysis_tables(record: RunRecord, names: list[str]) -> dict[str, pd.DataFrame]:
    """A row for each feature and slice."""
    return {
        by: pd.DataFrame(
            {
                "feature": name,
                "label": str(record.target.output_names[record.analysis.outputs[name]]),
                _SLICE_NAMES[by]: each.name,
                "rows": each.rows,
                "held_out": each.is_held_out,
                **figure_columns("score", score_of(each)),
                **figure_columns("prevalence", each.prevalence.get(name)),
                **figure_columns("effect", each.effect.get(name)),
            }
            for name in names
            for each in breakdown.slices
        )
        for by, breakdown in record.analysis.by.items()
    }


def figure_columns(name: str, found: Figure | None) -> dict[str, float]:
    figures = (found.value, *found.interval) if found else (np.nan,) * 3
    return dict(zip((name, f"{name}_low", f"{name}_high"), figures, strict=True))


def score_of(part: Slice) -> Figure | None:
    interval = part.score_interval or (np.nan, np.nan)
    return None if part.score is None else Figure(value=part.score, interval=interval)


def in_words(found: Figure, form: Callable[[float], str] = percent, after: str = "") -> str:
    """With its interval, if it has one."""
    low, high = found.interval
    return f"{form(found.value)}{after}" + f" ({form(low)} to {form(high)})" * (low <= high)


def effect_in_words(record: RunRecord, found: Figure | None) -> str:
    if found is None:
        return "too few rows to tell"
    is_score = record.target.is_ordered
    return in_words(found, "{:+z.3g}".format if is_score else partial(percent, is_signed=True))


def findings(record: RunRecord) -> Iterator[str]:
    """What a reader must not miss."""
    holdout, analysis = record.holdout, record.analysis
    if holdout and (alone := holdout.baselines.get(CONTROLS)) and not alone.lead_interval[0] > 0:
        yield f"These features add nothing clear to the controls' own score of {alone.score:.2f}."
    for by, breakdown in analysis.by.items():
        for name, measure in breakdown.differences:
            known = {x.name: y for x in breakdown.slices if (y := getattr(x, measure).get(name))}
            ends = [end(known, key=lambda x: known[x].value) for end in (min, max)]
            first, second = (
                f"{_in_words(record, measure, known[x])} in {x}" for x in known if x in ends
            )
            label = record.target.output_in_words(analysis.outputs[name], [])
            subject = f"The {measure} of {name}" + f" on {label}" * (measure == "effect")
            yield f"{subject} {_HOW_THEY_DIFFER[by]}: {first}, and {second}."
    if holdout and (periods := analysis.by.get(TIME)):
        earlier = [y for x in periods.slices if not x.is_held_out and (y := score_of(x))]
        lowest = min((x.value for x in earlier), default=-np.inf)
        if holdout.interval[1] < lowest and not any(x.interval[0] < holdout.score for x in earlier):
            yield (
                f"The score changes over time: it is {lowest:.2f} or more in every earlier "
                f"period, and {holdout.score:.2f} in the latest. Those rows may have a cause that "
                "the search never saw."
            )
    if holdout and analysis.sources:
        yield _about_sources(analysis.sources, holdout.metric)


def _in_words(record: RunRecord, measure: str, found: Figure) -> str:
    return effect_in_words(record, found) if measure == "effect" else in_words(found)


def _about_sources(sources: Sources, metric: str) -> str:
    low, high = np.clip(sources.interval, *limits_of(metric))
    scores = sorted(sources.scores.values())
    return (
        f"The holdout has few groups. Left out of the fit in "
        f"turn, {len(scores)} groups score {scores[0]:.2f} to {scores[-1]:.2f}, so for a new group "
        f"the 95% interval is {low:.2f} to {high:.2f}."
    )
