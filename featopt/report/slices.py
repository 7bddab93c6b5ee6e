"""A measurement by period and by segment: its tables, its tests in words, and its charts."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from featopt.data.covariates import SEGMENTS, TIME
from featopt.evaluation.association import holm
from featopt.evaluation.resampling import SIGNIFICANCE, Figure
from featopt.evaluation.slices import p_values_of_change, slice_table
from featopt.features.feature import Feature
from featopt.modules.prompting import shorten
from featopt.report.analysis import in_words
from featopt.report.text import describe_p_value
from featopt.runtime.percent import percent

if TYPE_CHECKING:
    from featopt.report.canvas import Plot

_NAMES = {TIME: "period", SEGMENTS: "segment"}
_VERBS = {TIME: "changes over time", SEGMENTS: "differs between segments"}
_MOST_PANELS, _MOST_TICKS = 12, 8


@dataclass(frozen=True)
class Sliced:
    features: list[Feature]
    values: pd.DataFrame
    slices: dict[str, pd.Categorical]  # by "time" and "segments"

    @property
    def _shares(self) -> list[str]:
        return [y for x in self.features if x.type in ("bool", "literal") for y in x.columns]

    def tables(self) -> dict[str, pd.DataFrame]:
        found = {
            by: slice_table(self.values, own, self._shares).rename(columns={"slice": _NAMES[by]})
            for by, own in self.slices.items()
        }
        return found | ({"changes": self._changes()} if found else {})

    def _changes(self) -> pd.DataFrame:
        rows = [
            (name, by, p_value, p_value <= SIGNIFICANCE)
            for by, own in self.slices.items()
            for name, p_value in zip(
                self.values,
                holm([*p_values_of_change(self.values, own, self._shares)]),
                strict=True,
            )
        ]
        return pd.DataFrame(rows, columns=["feature", "by", "p_value", "differs"])

    def findings(self) -> Iterator[str]:
        tables = self.tables()
        for by in self.slices:
            changes = tables["changes"].query("by == @by and differs")
            for name, p_value in zip(changes.feature, changes.p_value, strict=True):
                own = tables[by][tables[by].feature == name].dropna()
                form = percent if name in self._shares else "{:.3g}".format
                # The clearest ends, since a thin slice is often the highest by chance.
                ends = own.loc[sorted({own.high.idxmin(), own.low.idxmax()})] if len(own) else own
                said = []
                for _, x in ends.iterrows():
                    figure = Figure(value=x.value, interval=(x.low, x.high))
                    said.append(f"{in_words(figure, form)} in {x[_NAMES[by]]}")
                yield f"{name} {_VERBS[by]} ({describe_p_value(p_value)}): {', and '.join(said)}."
            if changes.empty:
                yield f"No feature clearly {_VERBS[by]}."

    def plots(self) -> "dict[str, Plot]":
        """A panel for each feature, those that differ first."""
        tables = self.tables()
        return {
            by: self._plot(by, tables[by], tables["changes"].query("by == @by"))
            for by in self.slices
        }

    def _plot(self, by: str, table: pd.DataFrame, changes: pd.DataFrame) -> "Plot":
        from featopt.report.canvas import BLUE, GREY, Plot  # matplotlib is slow to import

        shown = changes.sort_values("differs", ascending=False, kind="stable")[:_MOST_PANELS]
        titles = {
            y: x.description + f" ({y})" * (y != x.name) for x in self.features for y in x.columns
        }
        plot = Plot(figsize=(6.4, 0.9 + 1.5 * len(shown)), layout="constrained")
        panels = plot.subplots(len(shown), sharex=True, squeeze=False)[:, 0]
        for axes, name, differs in zip(panels, shown.feature, shown.differs, strict=True):
            own, colour = table[table.feature == name], BLUE if differs else GREY
            places, step = np.arange(len(own)), -(-len(own) // _MOST_TICKS) if by == TIME else 1
            axes.vlines(places, own.low, own.high, color=colour, alpha=0.5)
            axes.plot(places, own.value, "o-" if by == TIME else "o", color=colour, markersize=3)
            title = shorten(titles[name], 150) + f" It {_VERBS[by]}." * differs
            axes.set_title(textwrap.fill(title, 85), fontsize=9, loc="left", parse_math=False)
            labels = [shorten(each, 20) for each in own[_NAMES[by]][::step]]
            axes.set_xticks(places[::step], labels, rotation=45, ha="right", parse_math=False)
            axes.spines[["top", "right"]].set_visible(False)
            if name in self._shares:
                axes.set_ylim(0, None)
                axes.yaxis.set_major_formatter(lambda share, _: f"{share * 100:g}%")
        return plot
