"""The difference between two runs of a tier, paired by set."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np

from featopt.bench.causes.figures import FIGURES, Entry, read_results, with_interval
from featopt.bench.causes.plan import SCORED_TEXTS
from featopt.bench.causes.tables import COSTS, count
from featopt.bench.losses import STEPS
from featopt.bench.summary import markdown
from featopt.errors import InputError


def compare(before: Path, after: Path) -> str:
    old, new = read_results(before), read_results(after)
    pairs = [y for x in old.entries if (y := _paired(x, old.entries, new.entries))]
    if not pairs:
        raise InputError(f"{before} and {after} have no model, role, set and seed in common.")
    changed = [
        f"{name} from {old.shared.get(name)} to {new.shared.get(name)}"
        for name in old.shared | new.shared
        if old.shared.get(name) != new.shared.get(name)
    ]
    parts = [f"What changed: {'; '.join(changed) or 'no option, and no code'}."]
    parts += [f"Failed cells are left out: {n}." for n in [len(old.failed + new.failed)] if n]
    return "\n\n".join([*parts, *(part for pair in pairs for part in _tables(*pair))])


def _paired(entry: Entry, own: list[Entry], others: list[Entry]) -> tuple[Entry, Entry] | None:
    """With the same model or, if each run has only one in this role, with that one. Both keep
    only the sets and seeds that they share."""
    fellows, rivals = ([x for x in side if x.role == entry.role] for side in (own, others))
    if len(fellows) > 1 or len(rivals) > 1:
        rivals = [each for each in rivals if each.model == entry.model]
    if not rivals:
        return None
    old, new = ({(x.record.data, x.record.seed): x for x in y.cells} for y in (entry, rivals[0]))
    if not (shared := [key for key in old if key in new]):
        return None
    for key in shared:
        if old[key].record.setup[SCORED_TEXTS] != new[key].record.setup[SCORED_TEXTS]:
            raise InputError(
                f"The two runs scored different rows of {key[0]}, so they do not pair."
            )
    first, second = ([side[key] for key in shared] for side in (old, new))
    return replace(entry, cells=first), replace(rivals[0], cells=second)


def _tables(old: Entry, new: Entry) -> Iterator[str]:
    titles = " against ".join(dict.fromkeys([new.title, old.title]))
    yield f"## {titles}\n\nSets: {len(old.by_set)}. Pairs of cells: {len(old.cells)}."
    rows = []
    for name, figure in FIGURES.items():
        if (first := old.ratio(name)) and (second := new.ratio(name)):
            difference = with_interval(second[0] - first[0], second[1] - first[1], -np.inf, np.inf)
            title = figure.title + " (warm cache)" * (
                name in COSTS and (old.is_warm or new.is_warm)
            )
            ends = (format(each[0], figure.form) for each in (first, second))
            rows.append([title, *ends, difference.shown(f"+{figure.form}")])
    for step in STEPS:
        counts = old.losses[step], new.losses[step]
        rows += [[f"Lost: {step}", *map(count, counts), f"{counts[1] - counts[0]:+.1f}"]] * any(
            counts
        )
    yield markdown(["Figure", "Before", "After", "Difference, with 95% interval"], rows)
    yield markdown(
        ["Set", "Found before", "Found after", "r before", "r after"],
        ([name, *_of_set(name, old, new)] for name in old.by_set),
    )


def _of_set(name: str, *entries: Entry) -> list[str]:
    found = (fmean(len(x.recovery.causes) for x in each.by_set[name]) for each in entries)
    agreements = (replace(each, cells=each.by_set[name]).estimate("r") for each in entries)
    return [*map(count, found), *(f"{x.value:.2f}" if x else "" for x in agreements)]
