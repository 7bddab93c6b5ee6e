"""The plots of a result's model and search."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from featopt.evaluation.association import ranks
from featopt.evaluation.importance import feature_shap_values
from featopt.fitted.state import State
from featopt.modules.prompting import shorten
from featopt.report.canvas import BLUE, GREY, Plot
from featopt.report.verdict import MODEL_NAMES, label_in_words, metric_name

_WIDTH = 4.6  # inches; narrow enough to read on a phone
_MAX_DOTS = 400  # a feature
_MAX_CLASSES_NAMED = 12
_MAX_OVER_TIME = 10  # features
_LABEL_CHARS = 24


def all_plots(state: State, tables: Mapping[str, pd.DataFrame]) -> dict[str, Plot]:
    plots = {"shap": _shap(state, tables["features"])} if state.features else {}
    if holdout := state.record.holdout:
        plots["scores"] = _scores(tables["scores"], metric_name(holdout))
    if "confusion" in tables:
        plots["confusion"] = _confusion(tables["confusion"], _class_names(state))
    elif "predictions" in tables and state.record.target.is_ordered:
        plots["predicted"] = _predicted(tables["predictions"])
    if "time" in tables:
        plots["time"] = _over_time(tables["time"])
    if any(trial.objective is not None for trial in state.record.discovery.trials):
        plots["search"] = _search(tables["trials"])
    return plots


def _shap(state: State, table: pd.DataFrame) -> Plot:
    """A dot per training text. With several classes, each row is about its feature's own class."""
    record, values = state.record, state.values
    values = values.sample(min(len(values), _MAX_DOTS), random_state=0)
    pushes = feature_shap_values(state.features, record.model, values.to_numpy())
    pushes, classes = record.model.relative(pushes), list(map(str, record.target.output_names))
    has_own = len(classes) > 1 and not record.target.is_two_sided
    names = [each.name for each in state.features]
    plot, axes = _new_plot(1.3 + 0.42 * len(table))
    jitter, titles = np.random.default_rng(0), []
    for height, (name, row) in enumerate(table.iterrows()):
        # Of two classes, every row is about the second, so that the rows can be compared.
        side = classes.index(row["label"]) if has_own else -1
        dots = axes.scatter(
            pushes[:, names.index(name), side],
            height + jitter.uniform(-0.25, 0.25, len(values)),
            c=_shades(values[row["column"]].to_numpy()),
            cmap="coolwarm",
            vmin=0,
            vmax=1,
            s=7,
            linewidths=0,
        )
        towards = f"\n→ {_short(row['label_description'])}" if has_own else ""
        titles.append(_short(row["column"]) + towards)
    _name_rows(axes, titles)
    axes.axvline(0, color=GREY, linewidth=0.8)
    target = "its class" if has_own else ["the score", *_class_names(state)][-1]
    axes.set_xlabel(f"SHAP: push on {target}", parse_math=False)
    bar = plot.colorbar(dots, ax=axes, aspect=30)
    bar.set_ticks([0, 1], labels=["low", "high"])
    bar.set_label("value", labelpad=-18)
    return plot


def _shades(values: np.ndarray) -> np.ndarray:
    """From 0 for the lowest to 1 for the highest, however many texts share one."""
    ranked = pd.Series(ranks(values))
    return ((ranked - ranked.min()) / (ranked.max() - ranked.min())).fillna(0.5).to_numpy()


def spread_plot(
    spreads: Mapping[str, Sequence[float]], title: str, stressed: Collection[str]
) -> Plot:
    """A row for each name: its score, and the low and high end of its bar."""
    plot, axes = _new_plot(0.8 + 0.3 * len(spreads))
    scores, lows, highs = zip(*spreads.values(), strict=True)
    colours = [BLUE if name in stressed else GREY for name in spreads]
    axes.hlines(range(len(spreads)), lows, highs, colors=colours, linewidth=2)
    axes.scatter(scores, range(len(spreads)), c=colours, zorder=2)
    _name_rows(axes, list(spreads))
    axes.set_xlabel(title, parse_math=False)
    return plot


def _scores(table: pd.DataFrame, metric: str) -> Plot:
    spreads = {MODEL_NAMES.get(x, x): (y.score, y.low, y.high) for x, y in table.iterrows()}
    return spread_plot(spreads, f"{_short(metric)}, with 95% interval", [MODEL_NAMES["features"]])


def _class_names(state: State) -> list[str]:
    return [_short(label_in_words(state.record, at)) for at in range(len(state.record.classes))]


def _confusion(counts: pd.DataFrame, names: list[str]) -> Plot:
    plot, axes = _new_plot(_WIDTH * 0.85)
    shares = counts.to_numpy() / np.maximum(counts.to_numpy().sum(axis=1, keepdims=True), 1)
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    axes.set(xlabel="Predicted", ylabel="Actual")
    if len(counts) > _MAX_CLASSES_NAMED:
        axes.set(xticks=[], yticks=[], ylabel=f"Actual ({len(counts)} classes)")
        plot.colorbar(image, ax=axes, label="Share of the actual class")
        return plot
    places = range(len(counts))
    is_crowded = sum(map(len, names)) > 30
    slant: dict[str, Any] = {"rotation": 45, "ha": "right"} if is_crowded else {}
    axes.set_xticks(places, names, parse_math=False, **slant)
    axes.set_yticks(places, names, parse_math=False)
    for (row, column), count in np.ndenumerate(counts.to_numpy()):
        colour = "white" if shares[row, column] > 0.55 else "black"
        axes.text(
            column,
            row,
            f"{count:.3g}" if count < 10 else f"{count:.0f}",
            ha="center",
            va="center",
            color=colour,
        )
    return plot


def _predicted(predictions: pd.DataFrame) -> Plot:
    plot, axes = _new_plot(_WIDTH * 0.85)
    axes.scatter(predictions["actual"], predictions["predicted"], s=10, alpha=0.5, color=BLUE)
    middle = float(predictions["predicted"].mean())
    axes.axline((middle, middle), slope=1, color=GREY, linewidth=0.8)
    axes.set(xlabel="Actual", ylabel="Predicted")
    return plot


def _over_time(table: pd.DataFrame) -> Plot:
    """A row for each feature. The shaded periods are held out."""
    names, periods = table["feature"].unique()[:_MAX_OVER_TIME], table["period"].unique()
    plot = Plot(figsize=(_WIDTH, 1.4 + 0.95 * len(names)), layout="constrained")
    grid = plot.subplots(len(names), 2, sharex=True, squeeze=False)
    for row, name in zip(grid, names, strict=True):
        own, places = table[table["feature"] == name], np.arange(len(periods))
        for axes, measure in zip(row, ("prevalence", "effect"), strict=True):
            axes.vlines(places, own[f"{measure}_low"], own[f"{measure}_high"], color=GREY)
            axes.plot(places, own[measure], "o-", color=BLUE, markersize=3)
            axes.axhline(0, color=GREY, linewidth=0.5)
            for place in places[own["held_out"]]:
                axes.axvspan(place - 0.5, place + 0.5, color=GREY, alpha=0.15, linewidth=0)
            axes.set_title(f"{_short(name)}: {measure}", fontsize=7, loc="left")
            axes.set_xticks(
                places, [x.split(" to ")[0].split(",")[0] for x in periods], rotation=90
            )
            axes.tick_params(labelsize=7)
            axes.spines[["top", "right"]].set_visible(False)
    return plot


def _search(trials: pd.DataFrame) -> Plot:
    plot, axes = _new_plot(2.6)
    numbers, objectives = np.arange(1, len(trials) + 1), trials["objective"].astype(float)
    axes.scatter(numbers, objectives, color=GREY, s=16, label="Trial", zorder=2)
    axes.step(numbers, objectives.cummax().ffill(), where="post", color=BLUE, label="Best so far")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="Trial", ylabel="Objective")
    plot.legend(loc="outside upper center", ncols=2, frameon=False)
    return plot


def _new_plot(height: float) -> tuple[Plot, Axes]:
    plot = Plot(figsize=(_WIDTH, height), layout="constrained")
    axes = plot.add_subplot()
    axes.spines[["top", "right"]].set_visible(False)
    return plot, axes


def _name_rows(axes: Axes, names: list[str]) -> None:
    # Between two dollar signs, matplotlib would read a label as a formula.
    axes.set_yticks(range(len(names)), names, parse_math=False, fontsize=9)
    axes.set_ylim(len(names) - 0.5, -0.5)


def _short(label: object) -> str:
    return shorten(str(label), _LABEL_CHARS)
