"""What a cell leaves on disk. It holds no row of the data."""

from pathlib import Path
from typing import Any

import pydantic

from featopt.bench.losses import CauseTrace
from featopt.bench.truth import Reading, Recovery
from featopt.runtime.cost import Cost
from featopt.runtime.files import replacing
from featopt.store.versions import parse_versioned

FORMAT_VERSION = 3
_FILE_NAME = "cell.json"


class JudgedFeature(pydantic.BaseModel, frozen=True):
    name: str
    description: str
    leak: str | None  # why it restates the label


class Outcome(pydantic.BaseModel, frozen=True):
    metric: str
    interval: tuple[float, float]  # of the score, over resamples of the test rows
    figures: dict[str, float]  # `score`, and the others that suit the task
    features: list[JudgedFeature] | None = None  # None for a baseline
    leaks_were_checked: bool = True
    interpretability: float | None = None
    cost: Cost  # of the search and the fit; a baseline's includes its predictions
    test_cost: Cost = Cost()
    stop_reason: str = "completed"
    fitted_rows: int
    notes: list[str] = []
    recovery: Recovery | None = None  # where the data's causes are known
    readings: dict[str, Reading] = {}  # by attribute, for a reader given their statements
    traces: dict[str, CauseTrace] = {}  # of the causes that a search did not find
    cpu_seconds: float | None = None  # of this process, for both costs; None if it was resumed


class CellRecord(pydantic.BaseModel, frozen=True):
    format_version: int = FORMAT_VERSION
    model: str
    data: str
    method: str
    seed: int
    setup: dict[str, Any]  # all that decides the outcome, with the rows as a hash
    model_names: dict[str, str]  # as the models themselves give them
    rows: dict[str, int]
    hardware: dict[str, Any]
    versions: dict[str, str]
    outcome: Outcome | None = None
    error: str | None = None

    @property
    def name(self) -> str:
        return f"{self.model}/{self.data}/{self.method}/{self.seed}"

    @property
    def failure(self) -> str:
        """As an item of a Markdown list."""
        first_line = (self.error or "").partition("\n")[0].replace("`", "'")
        return f"- {self.name}: `{first_line}`"


def load_cell(folder: Path) -> CellRecord | None:
    if not (path := folder / _FILE_NAME).is_file():
        return None
    return parse_versioned(path, CellRecord, FORMAT_VERSION, str(path))


def cells_in(out: Path) -> list[CellRecord]:
    folders = (path.parent for path in sorted(out.glob(f"cells/*/*/*/*/{_FILE_NAME}")))
    return [record for folder in folders if (record := load_cell(folder))]


def save_cell(folder: Path, record: CellRecord) -> None:
    write_whole(folder / _FILE_NAME, record.model_dump_json(indent=2).encode())


def write_whole(path: Path, content: bytes) -> None:
    """Another job of the grid may read the file, or write it too."""
    with replacing(path) as staged:
        staged.write_bytes(content)
