"""A folder's cells as figures, with intervals over its sets.

Each figure is a ratio of two sums, such as causes found over causes. A set's part of each sum is a
mean over its seeds, so the spread between sets includes that between seeds. With one set, the
seeds take the place of the sets.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from featopt.bench.causes.plan import BENCHMARK, BOTH, CEILING, PROPOSER, READER
from featopt.bench.record import CellRecord, Outcome, cells_in
from featopt.bench.truth import Reading, Recovery
from featopt.errors import InputError
from featopt.runtime.cost import Cost

_WARM = 0.05  # of the reads, since a search and its ceiling share a few


class Figure(NamedTuple):
    title: str
    form: str
    low: float = 0
    high: float = 1


FIGURES = {
    "found": Figure("Causes found", ".0%"),
    "named": Figure("Named", ".0%"),
    "unrelated": Figure("Unrelated features", ".0%"),
    "r": Figure("r with people", ".2f", -1),
    "share_error": Figure("Mean error of a share", ".0%", high=np.inf),
    "score": Figure("Score", ".2f", -1),
    "seconds": Figure("Seconds a set", ",.0f", high=np.inf),
    "tokens": Figure("Tokens a set", ",.0f", high=np.inf),
}


class Estimate(NamedTuple):
    value: float
    low: float | None = None  # of a 95% interval
    high: float | None = None

    def shown(self, form: str) -> str:
        ends = "" if self.low is None else f" ({self.low:{form}} to {self.high:{form}})"
        return f"{self.value:{form}}{ends}"


@dataclass(frozen=True)
class Scored:
    """A finished cell."""

    record: CellRecord
    outcome: Outcome
    recovery: Recovery
    ceiling: "Scored | None" = None  # for a search: the true statements, through its reader

    @property
    def is_search(self) -> bool:
        return self.record.method in (PROPOSER, BOTH)

    @property
    def cost(self) -> Cost:
        return self.outcome.cost + self.outcome.test_cost

    @property
    def readings(self) -> dict[str, Reading]:
        """Of the causes' own statements."""
        return {x: y for x, y in self.outcome.readings.items() if x in self.recovery.closest}

    @property
    def share_errors(self) -> list[float]:
        return [abs(x.claimed / x.prevalence - 1) for x in self.readings.values()]

    def ceiling_of(self, cause: str) -> float | None:
        reading = self.ceiling and self.ceiling.readings.get(cause)
        return reading.correlation if reading else None

    @property
    def losses(self) -> dict[str, str]:
        """The step at which each lost cause was lost. A true statement has only the reader."""
        if self.is_search:
            return {x: y.step(self.ceiling_of(x)) for x, y in self.outcome.traces.items()}
        return {
            name: "reader" for name in self.recovery.closest if name not in self.recovery.causes
        }

    @property
    def sums(self) -> dict[str, tuple[float, float]]:
        """Each figure's numerator and denominator."""
        found, cost = self.recovery, self.cost
        sums: dict[str, tuple[float, float]] = {
            "found": (len(found.causes), found.n_causes),
            "named": (len(found.named), found.n_causes),
            "unrelated": (len(found.unrelated), found.n_features),
            "score": (self.outcome.figures["score"], 1),
            "seconds": (cost.seconds, 1),
            "tokens": (cost.tokens, 1),
        }
        if self.is_search:
            return sums | {"r": (sum(found.closest.values()), found.n_causes)}
        own = [each.correlation or 0 for each in self.readings.values()]
        return sums | {"r": (sum(own), len(own)), "share_error": (sum(self.share_errors), len(own))}


@dataclass(frozen=True)
class Entry:
    """One model in one role."""

    model: str
    role: str
    cells: list[Scored]

    @property
    def title(self) -> str:
        return "The ceiling" if self.role == CEILING else f"{self.model} as {self.role}"

    @property
    def by_set(self) -> dict[str, list[Scored]]:
        sets = defaultdict(list)
        for cell in self.cells:
            sets[cell.record.data].append(cell)
        return sets

    @property
    def is_warm(self) -> bool:
        """Whether the cache served so much that its seconds and tokens are too low."""
        costs = [each.cost for each in self.cells]
        return sum(x.cached_reads for x in costs) > _WARM * sum(x.reads for x in costs)

    @property
    def losses(self) -> Counter[str]:
        """Summed over the sets, as a mean over each one's seeds."""
        counts: Any = Counter()
        for cells in self.by_set.values():
            for step in (step for cell in cells for step in cell.losses.values()):
                counts[step] += 1 / len(cells)
        return counts

    def ratio(self, figure: str) -> tuple[float, pd.Series] | None:
        """The figure, and each unit's pull on it: the ratio's linearisation."""
        by_set = self.by_set
        units = by_set if len(by_set) > 1 else {str(x.record.seed): [x] for x in self.cells}
        if figure not in self.cells[0].sums:
            return None
        sums = {name: np.mean([x.sums[figure] for x in own], axis=0) for name, own in units.items()}
        above, below = (row for _, row in pd.DataFrame(sums).iterrows())
        if not below.any():
            return None
        value = above.sum() / below.sum()
        return value, (above - value * below) / below.mean()

    def estimate(self, figure: str) -> Estimate | None:
        if (ratio := self.ratio(figure)) is None:
            return None
        return with_interval(*ratio, FIGURES[figure].low, FIGURES[figure].high)


def with_interval(value: float, pulls: pd.Series, low: float, high: float) -> Estimate:
    """Units that all agree show no spread, and an interval of no width would claim too much."""
    if np.allclose(pulls, pulls.mean()):
        return Estimate(value)
    half = stats.t.ppf(0.975, len(pulls) - 1) * pulls.sem()
    return Estimate(value, max(value - half, low), min(value + half, high))


@dataclass(frozen=True)
class Results:
    entries: list[Entry]
    failed: list[CellRecord]
    shared: dict[str, Any]  # the options that they all ran with


def read_results(out: Path) -> Results:
    if not (records := [each for each in cells_in(out) if BENCHMARK in each.setup]):
        raise InputError(f"{out} holds no cells of the benchmark of causes.")
    done = [Scored(x, y, y.recovery) for x in records if (y := x.outcome) and y.recovery]
    shared = (done[0].record if done else records[0]).setup[BENCHMARK]
    if any(each.record.setup[BENCHMARK] != shared for each in done):
        raise InputError(f"{out} holds cells of different runs, which one table cannot show.")
    readers = {(x.record.method, x.record.model, x.record.data): x for x in done}
    ceilings = {x.record.data: x for x in done if x.record.method == CEILING}
    cells: dict[tuple[str, str], list[Scored]] = defaultdict(list)
    for each in done:
        model, role, data = each.record.model, each.record.method, each.record.data
        ceiling = {PROPOSER: ceilings.get(data), BOTH: readers.get((READER, model, data))}.get(role)
        cells[model, role].append(Scored(each.record, each.outcome, each.recovery, ceiling))
    entries = [Entry(model, role, own) for (model, role), own in cells.items()]
    roles = [PROPOSER, BOTH, READER, CEILING]
    entries.sort(key=lambda x: (roles.index(x.role), -(x.estimate("found") or Estimate(0)).value))
    return Results(entries, [each for each in records if each.error], shared)
