"""The report in HTML: a fragment for a notebook, or a page that needs no network."""

import base64
import re
from collections.abc import Callable, Iterator
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from featopt.data.task import FEW_LABELS
from featopt.fitted.state import State
from featopt.modules.prompting import shorten
from featopt.report import verdict
from featopt.report.analysis import effect_in_words, in_words, score_of
from featopt.report.answer import Worded, lead, top_of
from featopt.report.plots import all_plots
from featopt.report.reasons import Reason, reasons_of
from featopt.report.tables import all_tables
from featopt.report.text import describe_kind, describe_p_value, describe_rows
from featopt.report.unexplained import unexplained_shares
from featopt.runtime.displays import duration
from featopt.runtime.percent import percent

_MAX_CONFUSIONS = 8
_QUOTED_CHARS = 240
_FEW_CLASSES = 4  # a matrix of so few can be read at a glance


def _around(text: str, evidence: str) -> tuple[str, str, str]:
    """The evidence, and as much of the text before and after it as a card has room for."""
    if not evidence or evidence == text:
        return shorten(text, _QUOTED_CHARS), "", ""
    before, _, after = text.partition(evidence)
    room = max(_QUOTED_CHARS - len(evidence), 0) // 2
    return shorten(before[::-1], room)[::-1], shorten(evidence, _QUOTED_CHARS), shorten(after, room)


_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {
    "duration": duration,
    "kind": describe_kind,
    "around": _around,
    "percent": percent,
    "p_value": describe_p_value,
    "share": in_words,
    "sentence": lambda words, end=".": words and words[0].upper() + words[1:] + end,
    "score": lambda part: ((found := score_of(part)) and in_words(found, "{:z.2f}".format)) or "",
    "figure": lambda number, form="z.2f": "" if pd.isna(number) else format(number, form),
}


def render(state: State, whole_page: bool) -> str:
    record, tables, reasons = state.record, all_tables(state), reasons_of(state.record)
    top, holdout = top_of(reasons), record.holdout
    pictures = {name: plot.png() for name, plot in all_plots(state, tables).items()}
    return _TEMPLATES.get_template("page.html" if whole_page else "report.html").render(
        record=record,
        lead=list(lead(record, top)),
        top=[Worded(record, each) for each in top],
        width=_bar_widths(top),
        is_in_doubt=holdout and (holdout.reader_leaks or not holdout.beats_chance),
        headline=verdict.headline(record),
        comparison=verdict.comparison(record.holdout) if record.holdout and state.features else [],
        rows=describe_rows(record),
        warnings=verdict.warnings_about(record),
        label_names={x: verdict.label_in_words(record, at) for at, x in enumerate(record.classes)},
        model_names=verdict.MODEL_NAMES,
        effect_in_words=effect_in_words,
        cards=list(_cards(state, tables, reasons)),
        is_by_class=len(record.classes) > FEW_LABELS,
        unexplained=unexplained_shares(state),
        tables=tables,
        confusions=_commonest_confusions(tables.get("confusion")),
        pictures={name: base64.b64encode(png).decode() for name, png in pictures.items()},
        revisions=list(_revisions(record.discovery.instructions)),
    )


def colours() -> str:
    """As CSS, for a light theme and a dark one."""
    return _TEMPLATES.get_template("colours.css").render()


def _bar_widths(reasons: list[Reason]) -> Callable[[float], float]:
    """In percent, on one scale for all the reasons."""
    ends = [0, *(rate.value for each in reasons for rate in each.rates if rate)]
    return lambda value: round(100 * (value - min(ends)) / max(max(ends) - min(ends), 1e-12), 1)


def _cards(
    state: State, tables: dict[str, pd.DataFrame], reasons: list[Reason]
) -> Iterator[dict[str, Any]]:
    record, examples = state.record, tables.get("examples")
    for reason in reasons:
        name, (upper, lower) = reason.feature.name, reason.rates
        row = tables["features"].loc[name]
        # The table is of the class that the feature raises, which may be the other of two.
        sign = 1 if row["label"] == str(record.target.output_names[reason.output]) else -1
        direction = upper.value - lower.value if upper and lower else sign * row["effect"]
        low, high = sorted([sign * row["low"], sign * row["high"]])
        own = [] if examples is None else examples[examples["feature"] == name].itertuples()
        review = record.reviews.get(reason.column)
        yield dict(row) | {
            "feature": reason.feature,
            "words": Worded(record, reason),
            "is_rising": direction >= 0,
            "correlation": (sign * row["correlation"], low, high),
            "review": review and verdict.review_in_words(review),
            "reliability": record.reliability.get(name),
            "examples": list(own),
        }


def _commonest_confusions(counts: pd.DataFrame | None) -> list[tuple[Any, Any, int]]:
    if counts is None or len(counts) <= _FEW_CLASSES:
        return []
    cells = [(*pair, count) for pair, count in counts.stack().items() if pair[0] != pair[1]]
    return sorted((x for x in cells if x[2]), key=lambda cell: -cell[2])[:_MAX_CONFUSIONS]


def _revisions(instructions: list[str]) -> Iterator[tuple[str, list[tuple[str, str]]]]:
    """Each instruction, and its sentences marked "same", "removed" or "added" against the first."""
    first = _sentences(instructions[0])
    for instruction in filter(None, instructions):
        own, marked = _sentences(instruction), []
        for change, start, end, own_start, own_end in SequenceMatcher(
            None, first, own
        ).get_opcodes():
            if change != "equal":
                marked.append(("removed", " ".join(first[start:end])))
            marked.append(
                ("same" if change == "equal" else "added", " ".join(own[own_start:own_end]))
            )
        yield instruction, [(mark, words) for mark, words in marked if words]


def _sentences(text: str) -> list[str]:
    return re.split(r"(?<=[.!?])\s+", text)
