"""The report in HTML: a fragment for a notebook, or a page that needs no network."""

import base64
import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from featopt.data.task import FEW_LABELS
from featopt.evaluation.resampling import SIGNIFICANCE
from featopt.fitted.state import State
from featopt.modules.prompting import shorten
from featopt.report import verdict
from featopt.report.analysis import effect_in_words, in_words, score_of
from featopt.report.plots import all_plots
from featopt.report.tables import all_tables
from featopt.report.text import (
    describe_adjusted,
    describe_contrast,
    describe_kind,
    describe_p_value,
    describe_rows,
    describe_share,
)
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
    "score": lambda part: ((found := score_of(part)) and in_words(found, "{:z.2f}".format)) or "",
    "figure": lambda number, form="z.2f": "" if pd.isna(number) else format(number, form),
}


def render(state: State, whole_page: bool) -> str:
    record, tables = state.record, all_tables(state)
    pictures = {name: plot.png() for name, plot in all_plots(state, tables).items()}
    return _TEMPLATES.get_template("page.html" if whole_page else "report.html").render(
        record=record,
        headline=verdict.headline(record),
        comparison=verdict.comparison(record.holdout) if record.holdout and state.features else [],
        rows=describe_rows(record),
        warnings=verdict.warnings_about(record),
        label_names={x: verdict.label_in_words(record, at) for at, x in enumerate(record.classes)},
        model_names=verdict.MODEL_NAMES,
        effect_in_words=effect_in_words,
        cards=list(_cards(state, tables)),
        is_by_class=len(record.classes) > FEW_LABELS,
        unexplained=unexplained_shares(state),
        tables=tables,
        confusions=_commonest_confusions(tables.get("confusion")),
        pictures={name: base64.b64encode(png).decode() for name, png in pictures.items()},
        revisions=list(_revisions(record.discovery.instructions)),
    )


def _cards(state: State, tables: dict[str, pd.DataFrame]) -> Iterator[dict[str, Any]]:
    by_name, examples = {each.name: each for each in state.features}, tables.get("examples")
    for name, row in tables["features"].iterrows():
        feature, values = by_name[name], state.values[row["column"]].dropna()
        direction = row["correlation"] if row["p_value"] <= SIGNIFICANCE else row["effect"]
        low, high = values.quantile([0.1, 0.9])
        own = [] if examples is None else examples[examples["feature"] == name].itertuples()
        review = state.record.reviews.get(row["column"])
        yield dict(row) | {
            "feature": feature,
            "category": row["column"].partition("=")[2],
            "is_rising": direction >= 0,
            "contrast": describe_contrast(state.record, feature, row),
            "share": describe_share(row),
            "adjusted": describe_adjusted(state.record, name, row),
            "review": review and verdict.review_in_words(review),
            "is_unconfirmed": row["p_value"] > SIGNIFICANCE,
            "range": (low, high),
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
