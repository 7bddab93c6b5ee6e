"""How many rows a run reads, and how many reads that comes to."""

from dataclasses import dataclass

from featopt.data.dataset import Dataset
from featopt.data.splits import Splits, split
from featopt.data.task import label_questions
from featopt.errors import BudgetError
from featopt.pipeline.baselines import placebo_rows
from featopt.readers.base import ReaderRecord
from featopt.runtime.cost import Workload
from featopt.search.base import Method

_MAX_FOR_THE_HOLDOUT = 0.5  # of a budget's reads
_PLANNED_SHARE = 0.9  # the forecast is rough


@dataclass(frozen=True)
class Planner:
    data: Dataset
    holdout: Dataset | float | str | None
    label_wordings: list[list[str]]
    reader: ReaderRecord
    n_required: int
    seed: int

    def split(self, settings: Method, notes: list[str]) -> Splits:
        plan = settings.row_plan(len(set(self.data.strata)))
        return split(self.data, self.holdout, plan, self.seed, notes)

    def workload(self, settings: Method, splits: Splits) -> Workload:
        if self.n_required >= settings.n_features:
            return Workload(self.n_required * len(splits.fit), self.n_required, 0, 0, 0)
        work = settings.workload(splits, len(self.label_wordings))
        # What a cascade's first model has read for the search, the whole of it reads again.
        again = work.features * len(splits.select) * bool(self.reader.checked_by)
        return work._replace(reads=work.reads + again)

    def expected_reads(self, settings: Method, splits: Splits) -> int:
        work, held = self.workload(settings, splits), len(splits.holdout or ())
        for_baseline = len(label_questions(self.label_wordings)) * self.reader.is_soft
        for_placebos = work.features * placebo_rows(len(splits.fit)) * bool(held)
        return rounded(work.reads + for_placebos + (work.features + for_baseline) * held)

    def within(self, cap: int | None, settings: Method, notes: list[str]) -> Method:
        """A whole search on fewer rows finds more than its start on many."""
        if cap is None:
            return settings
        planned, splits = settings, self.split(settings, [])
        for _ in range(3):
            if (expected := self.expected_reads(planned, splits)) > cap:
                planned = planned.with_fewer_rows(splits, _PLANNED_SHARE * cap / expected)
                splits = self.split(planned, [])
        held = len(splits.holdout or ())
        most = min(planned.n_features, int(_MAX_FOR_THE_HOLDOUT * cap / max(held, 1)))
        if most < (fewest := min(self.n_required + 1, settings.n_features)):
            needed = int(fewest * max(held, 1) / _MAX_FOR_THE_HOLDOUT)
            raise BudgetError(
                f"The budget of {cap:,} reads is too small to find a feature and score it on "
                f"{held:,} holdout rows. The least that could do is {needed:,}."
            )
        if (planned := planned.model_copy(update={"n_features": most})) != settings:
            notes.append(
                f"To fit the budget, at most {most} features are chosen on {len(splits.select)} "
                f"rows, fitted on {len(splits.fit)} and scored on {held}."
            )
        return planned


def rounded(count: float) -> int:
    """To two digits, since more would claim too much of a forecast."""
    return int(float(f"{count:.2g}"))
