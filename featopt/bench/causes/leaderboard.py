"""Writes a folder's leaderboard: Markdown, JSON and a plot of quality against cost."""

import json
from pathlib import Path
from typing import Any

from featopt.bench.causes.figures import FIGURES, Entry, Results, read_results
from featopt.bench.causes.plan import BOTH, CEILING, PROPOSER, READER
from featopt.bench.causes.tables import TABLES
from featopt.bench.losses import STEPS
from featopt.bench.record import write_whole
from featopt.bench.truth import MIN_CORRELATION, RELATED
from featopt.fitted.outputs import check_bench_output, check_own
from featopt.report.canvas import Plot

FORMAT_VERSION = 1
MARKDOWN, JSON, PLOT = (f"leaderboard.{suffix}" for suffix in ("md", "json", "png"))

_MARKERS = {PROPOSER: "o", BOTH: "s", READER: "^", CEILING: "*"}
_SECTIONS = {
    "losses": "Where causes are lost",
    "sets": "Searches, by set",
    "readers": "True statements, by set",
    "causes": "Each lost cause",
    "cost": "The cost of the searches",
}
_LEGEND = f"""\
A proposer searches with the reader named above, a reader is given the true statements, and a model
as both searches and reads. The ceiling is what the true statements reach through the proposers'
reader. A cause is found if a feature of its own has r ≥ {MIN_CORRELATION} with people's labels, and
named if it is some feature's best match, at r ≥ {RELATED}. An unrelated feature matches nothing at
{RELATED}. Brackets hold 95% intervals over the sets or, for one set, over the seeds. Compare only
rows that cover the same sets."""


def check_output(out: Path) -> None:
    """The three files are written together, so the JSON vouches for them all."""
    check_bench_output(out, ())
    check_own(out / JSON, b'"leaderboard": [', "Name another folder.")
    for name in () if (out / JSON).exists() else (MARKDOWN, PLOT):
        check_own(out / name, None, "Name another folder.")


def write_leaderboard(out: Path) -> Results:
    results = read_results(out)
    whole = {
        "format_version": FORMAT_VERSION,
        "leaderboard": list(map(_as_json, results.entries)),
        "options": results.shared,
        "failed": {each.name: each.error for each in results.failed},
    }
    write_whole(out / JSON, json.dumps(whole, indent=1).encode())
    parts = ["# Leaderboard"]
    if results.entries:
        write_whole(out / PLOT, _plot(results.entries).png())
        parts += [TABLES["method"](results), TABLES["leaderboard"](results), _LEGEND]
        parts.append(f"![Causes found, against seconds and tokens]({PLOT})")
        for name, title in _SECTIONS.items():
            parts += [f"## {title}", table] if (table := TABLES[name](results)) else []
    if results.failed:
        parts += ["## Failed cells", "\n".join(each.failure for each in results.failed)]
    write_whole(out / MARKDOWN, "\n\n".join(parts).encode() + b"\n")
    return results


def _as_json(entry: Entry) -> dict[str, Any]:
    cells = [
        {
            "set": each.record.data,
            "seed": each.record.seed,
            "found": list(each.recovery.causes),
            "named": each.recovery.named,
            "unrelated": each.recovery.unrelated,
            "lost": each.losses,
            "ceiling": each.ceiling and list(each.ceiling.recovery.causes),
        }
        for each in entry.cells
    ]
    return {
        "model": entry.model,
        "role": entry.role,
        "figures": {name: x._asdict() for name in FIGURES if (x := entry.estimate(name))},
        "cache_was_warm": entry.is_warm,
        "lost": {step: entry.losses[step] for step in STEPS},
        "cells": cells,
    }


def _plot(entries: list[Entry]) -> Plot:
    """A colour for each model, and a shape for each role."""
    plot = Plot(figsize=(8, 4 + 0.1 * len(entries)), layout="constrained")
    models = sorted({each.model for each in entries})
    panels = plot.subplots(1, 2, sharey=True)
    for axes, cost in zip(panels, ("seconds", "tokens"), strict=True):
        for entry in entries:
            found, spent = entry.estimate("found"), entry.estimate(cost)
            assert found and spent
            colour, across = f"C{models.index(entry.model)}", max(spent.value, 1)
            label = entry.title + " (warm cache)" * entry.is_warm
            axes.plot(across, found.value, _MARKERS[entry.role], color=colour, ms=8, label=label)
            if found.low is not None and found.high is not None:
                axes.vlines(across, found.low, found.high, color=colour, alpha=0.4)
        axes.set(xscale="log", xlabel=FIGURES[cost].title, ylim=(-0.03, 1.03))
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("Causes found, with 95% interval")
    panels[0].yaxis.set_major_formatter("{x:.0%}")
    legend = panels[0].get_legend_handles_labels()
    plot.legend(*legend, loc="outside lower center", ncols=2, frameon=False)
    return plot
