"""One chart for a slide: each reason, its share of texts, and the label with it and without."""

import textwrap

import numpy as np
from matplotlib.axes import Axes

from featopt.evaluation.resampling import Figure
from featopt.fitted.record import RunRecord
from featopt.modules.prompting import shorten
from featopt.report.answer import Worded, top_of
from featopt.report.canvas import BLUE, GREY, Plot
from featopt.report.reasons import reasons_of
from featopt.runtime.percent import percent

_LINE_CHARS, _STATEMENT_CHARS, _TITLE_CHARS = 52, 100, 95
_OFFSET = 0.17  # of each rate from its row's middle


def reasons_chart(record: RunRecord) -> Plot:
    reasons = reasons_of(record)
    rows = [Worded(record, each) for each in top_of(reasons)]
    subjects = list(dict.fromkeys(each.subject for each in rows))
    titles = [_title(each, with_label=bool(subjects[1:])) for each in rows]
    row_height = 0.25 + 0.17 * max(2, *(each.count("\n") + 1 for each in titles))
    plot = Plot(figsize=(11, 1.5 + row_height * len(rows)), layout="constrained")
    shares, rates = plot.subplots(1, 2, sharey=True, width_ratios=[1, 1.7])
    for place, row in enumerate(rows):
        _point(shares, row.reason.share, place, BLUE, percent(row.reason.share.value))
        sides = zip(row.reason.rates, (-_OFFSET, _OFFSET), (BLUE, GREY), strict=True)
        for rate, offset, colour in sides:
            if rate:
                _point(rates, rate, place + offset, colour, row.level(rate.value))
    shares.set_yticks(range(len(rows)), titles, parse_math=False, fontsize=10.5)
    shares.set(ylim=(len(rows) - 0.5, -0.5), xlim=(0, shares.get_xlim()[1] * 1.25))
    shares.set_title("Share of texts", loc="left", fontsize=11)
    subject = "Rate of each one's label" if subjects[1:] else shorten(subjects[0], 40)
    rates.set_title(subject[0].upper() + subject[1:], loc="left", fontsize=11, parse_math=False)
    if record.target.is_ordered:
        rates.margins(x=0.15)
    else:
        rates.set_xlim(0, min(rates.get_xlim()[1], 1) * 1.12)
        rates.set_xticks([x for x in rates.get_xticks() if x <= min(rates.get_xlim()[1], 1.001)])
    for axes in (shares, rates):
        axes.spines[["top", "right", "left"]].set_visible(False)
        axes.tick_params(axis="y", length=0)
        for edge in np.arange(len(rows) - 1) + 0.5:
            axes.axhline(edge, color=GREY, linewidth=0.4, alpha=0.5)
        if axes is shares or not record.target.is_ordered:
            axes.xaxis.set_major_formatter(lambda share, _: f"{share * 100:g}%")
    keys = [rates.plot([], [], "o", color=colour)[0] for colour in (BLUE, GREY)]
    some = f"The top {len(rows)} of {len(reasons)} reasons. " * (len(rows) < len(reasons))
    plot.legend(
        keys,
        ["With it", f"Without it        {some}Lines are 95% intervals."],
        loc="outside lower right",
        ncols=2,
        frameon=False,
    )
    title = textwrap.fill(shorten(record.task, 2 * _TITLE_CHARS), _TITLE_CHARS)
    plot.suptitle(title, x=0.005, ha="left", fontsize=13, weight="bold", parse_math=False)
    return plot


def _title(row: Worded, with_label: bool) -> str:
    notes = [shorten(row.label, _LINE_CHARS - 15)] * with_label + row.marks
    lines = textwrap.wrap(shorten(row.reason.statement, _STATEMENT_CHARS), _LINE_CHARS)
    return "\n".join(lines + [f"({', '.join(notes)})"] * bool(notes))


def _point(axes: Axes, figure: Figure, height: float, colour: str, words: str) -> None:
    if not np.isnan(figure.value):
        axes.hlines(height, *figure.interval, color=colour, linewidth=2, alpha=0.5)
        axes.plot(figure.value, height, "o", color=colour, clip_on=False)
        end = np.nanmax([figure.value, figure.interval[1]]).item()
        axes.annotate(
            words, (end, height), (6, 0), textcoords="offset points", va="center", fontsize=9.5
        )
