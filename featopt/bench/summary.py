"""A grid's finished cells, as JSON, as Markdown tables and as plots."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from pathlib import Path
from statistics import fmean, stdev

from featopt.bench.grid import NO_MODEL, Grid
from featopt.bench.record import FORMAT_VERSION, CellRecord, Outcome, load_cell, write_whole
from featopt.bench.scores import SAME_FEATURE, Scores, load_scores
from featopt.bench.truth import MIN_CORRELATION
from featopt.report.plots import spread_plot

Outcomes = dict[tuple[str, str], list[Outcome]]  # of each seed, by method and model

_TITLES = {
    "macro_f1": "Macro F1",
    "spearman": "Spearman",
    "precision": "Precision",
    "recall": "Recall",
    "auroc": "AUROC",
    "mae": "MAE",
    "scaled_mae": "MAE, 0 to 1",
}
_COLUMNS = (
    "Fitted rows",
    "Features",
    "Leaks",
    "Interpretability",
    "Invalid",
    "Reads",
    "Tokens",
    "Seconds",
)
_TRUTH_COLUMNS = (
    "Method",
    "Model",
    "Causes found",
    "Decoys listed",
    "Unmatched features",
    "Shared by two seeds",
    "F1",
    "Average precision",
    "Prevalence error",
)
_TRUTH_LEGEND = f"""\
Against people's labels, a feature matches one attribute with which it correlates at least
{MIN_CORRELATION}. Two seeds share a feature at {SAME_FEATURE}. The last three columns are
means over the attributes, for a reader that was given their statements. The error is in
percentage points."""
_LEGEND = """\
Figures are means over seeds, ± their standard deviation. A score from one seed has its 95% interval
over the test rows. Reads, tokens and seconds are those of the search and the fit; a baseline's
include its predictions. Invalid counts bad replies / values that could not be read.

† A feature restates the label, so the score is not that of interpretable features.
‡ The budget ended a search early.
? The check for leaks did not work."""


def write_summary(grid: Grid, out: Path) -> None:
    cells = grid.cells()
    records = [x for cell in cells if (x := load_cell(out / "cells" / cell.name))]
    dumped = [json.loads(each.model_dump_json()) for each in records]
    whole = json.dumps({"format_version": FORMAT_VERSION, "cells": dumped}, indent=2)
    write_whole(out / "results.json", whole.encode())

    n_done = sum(each.outcome is not None for each in records)
    parts = ["# Results", f"{n_done} of {len(cells)} cells are finished.", _LEGEND]
    for name in grid.data:
        if own := [each for each in records if each.data == name and each.outcome]:
            parts += _section(name, own, _by_entry(grid, own), out)
    if failed := [each for each in records if each.error]:
        parts += ["## Failed cells", "\n".join(each.failure for each in failed)]
    write_whole(out / "results.md", "\n\n".join(parts).encode() + b"\n")


def _by_entry(grid: Grid, records: list[CellRecord]) -> Outcomes:
    outcomes: Outcomes = defaultdict(list)
    for record in sorted(records, key=lambda each: list(grid.methods).index(each.method)):
        assert record.outcome is not None
        outcomes[record.method, record.model].append(record.outcome)
    return outcomes


def _section(name: str, records: list[CellRecord], outcomes: Outcomes, out: Path) -> Iterator[str]:
    first, rows = next(iter(outcomes.values()))[0], records[0].rows
    known = {name for own in outcomes.values() for name in own[0].figures}
    others = [name for name in _TITLES if name in known]
    titles = ["Method", "Model", "Seeds", *(_TITLES[x] for x in (first.metric, *others)), *_COLUMNS]
    table = [[*entry, *_row(own, others)] for entry, own in outcomes.items()]
    yield f"## {name}"
    yield f"{rows['train']:,} training rows and {rows['test']:,} test rows."
    yield markdown(titles, table)
    yield from _against_truth(outcomes, _shared_by_seeds(records, out))

    spreads, with_features = {}, []
    for (method, model), own in outcomes.items():
        label = (method if model == NO_MODEL else f"{method}, {model}") + _marks(own)
        spreads[label] = _spread(own)
        with_features += [label] * bool(own[0].features)
    plot = spread_plot(spreads, _TITLES[first.metric], with_features)
    write_whole(out / f"{name}.png", plot.png())
    yield f"![The scores on {name}]({name}.png)"


def _shared_by_seeds(records: list[CellRecord], out: Path) -> dict[tuple[str, str], str]:
    by_entry: dict[tuple[str, str], list[Scores]] = defaultdict(list)
    for each in records:
        if scores := load_scores(out / "cells" / each.name):
            by_entry[each.method, each.model].append(scores)
    return {
        entry: f"{fmean(x.shared_with(y) for x, y in combinations(own, 2)):.0%}"
        for entry, own in by_entry.items()
        if own[1:]
    }


def _against_truth(outcomes: Outcomes, shared: dict[tuple[str, str], str]) -> Iterator[str]:
    table = []
    for entry, own in outcomes.items():
        if found := [each.recovery for each in own if each.recovery]:
            read = [reading for each in own for reading in each.readings.values()]
            counts = [[len(x.causes), len(x.decoys), len(x.unmatched)] for x in found]
            causes, *others = (f"{fmean(column):.2g}" for column in zip(*counts, strict=True))
            others.append(shared.get(entry, ""))
            figures = ["", "", ""]
            if read:
                figures = [
                    f"{fmean(x.f1 for x in read):.3f}",
                    f"{fmean(x.average_precision for x in read):.3f}",
                    f"{100 * fmean(abs(x.claimed - x.prevalence) for x in read):.1f}",
                ]
            table.append([*entry, f"{causes} of {found[0].n_causes}", *others, *figures])
    if table:
        yield _TRUTH_LEGEND
        yield markdown(_TRUTH_COLUMNS, table)


def markdown(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (titles, ["---"] * len(titles), *rows))


def _row(outcomes: list[Outcome], other_figures: list[str]) -> list[str]:
    def mean(numbers: list[float], form: str = ",.0f") -> str:
        return format(fmean(numbers), form) if numbers else ""

    centre, low, high = _spread(outcomes)
    spread = f"± {high - centre:.2f}" if outcomes[1:] else f"({low:.2f} to {high:.2f})"
    lists = [each.features for each in outcomes if each.features is not None]
    is_unsure = not all(each.leaks_were_checked for each in outcomes)
    bad_replies = [x.cost.invalid_replies + x.test_cost.invalid_replies for x in outcomes]
    missing = [x.cost.missing_reads + x.test_cost.missing_reads for x in outcomes]
    return [
        str(len(outcomes)),
        f"{centre:.2f} {spread}{_marks(outcomes)}",
        *(
            _with_deviation([x.figures[name] for x in outcomes if name in x.figures])
            for name in other_figures
        ),
        mean([each.fitted_rows for each in outcomes]),
        mean([len(own) for own in lists], ".3g"),
        mean([sum(bool(each.leak) for each in own) for own in lists], ".2g") + "?" * is_unsure,
        mean([x.interpretability for x in outcomes if x.interpretability is not None], ".2f"),
        f"{fmean(bad_replies):,.0f} / {fmean(missing):,.0f}",
        *(mean([getattr(x.cost, y) for x in outcomes]) for y in ("reads", "tokens", "seconds")),
    ]


def _with_deviation(numbers: list[float]) -> str:
    if not numbers:
        return ""
    return f"{fmean(numbers):.3f}" + (f" ± {stdev(numbers):.3f}" if numbers[1:] else "")


def _spread(outcomes: list[Outcome]) -> tuple[float, float, float]:
    """The mean score, and the two ends of what the table shows beside it."""
    scores = [each.figures["score"] for each in outcomes]
    if len(scores) == 1:
        return scores[0], *outcomes[0].interval
    return fmean(scores), fmean(scores) - stdev(scores), fmean(scores) + stdev(scores)


def _marks(outcomes: list[Outcome]) -> str:
    leaks = any(feature.leak for each in outcomes for feature in each.features or ())
    return " †" * leaks + " ‡" * any(each.stop_reason != "completed" for each in outcomes)
