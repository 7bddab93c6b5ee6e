"""A result on disk: JSON, Parquet and safetensors, with no pickle and no key in it."""

import json
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd
import pydantic

from featopt.cost import Cost
from featopt.data.labels import Label
from featopt.data.task import Brief
from featopt.errors import FeatoptError, InputError
from featopt.evaluation.holdout import Holdout
from featopt.evaluation.importance import Importance
from featopt.evaluation.linear import LinearModel
from featopt.features.feature import Feature
from featopt.readers.base import ReaderRecord
from featopt.search.base import Discovery
from featopt.store.rows import Rows, from_table, to_table
from featopt.store.versions import parse_versioned

FORMAT_VERSION = 3
_WEIGHTS, _ROWS = "encoder.safetensors", "rows.parquet"


class HybridRecord(pydantic.BaseModel, frozen=True):
    encoder: str
    revision: str
    is_trained: bool  # if so, its weights are a file of the folder
    model: LinearModel  # over the features' columns, and then the encoder's


class RunRecord(pydantic.BaseModel, frozen=True):
    """The content of result.json."""

    format_version: int = FORMAT_VERSION
    task: str
    classes: list[Label]
    method: str
    effort: str
    settings: dict[str, Any]
    seed: int
    models: dict[str, str]  # by role
    reader: ReaderRecord
    rows: dict[str, int]  # by part
    discovery: Discovery
    model: LinearModel
    hybrid: HybridRecord | None = None
    importance: dict[str, Importance]
    holdout: Holdout | None
    cost: Cost
    notes: list[str]
    text_column: str | None = None  # set by the command line, for its later commands
    brief: Brief | None = None
    sources: dict[str, str | None] = {}  # open each role's model again
    edits: list[str] = []  # in words
    # After an edit, the lists of features that a joint reader is asked for, dropped ones included.
    read_together: list[list[Feature]] = []

    def summary(self) -> dict[str, Any]:
        """The content of summary.json: the outcome, without any example text."""
        whole = json.loads(self.model_dump_json())
        discovery = whole.pop("discovery")
        for name in ("model", "hybrid", "importance", "text_column", "brief", "read_together"):
            del whole[name]
        return whole | {name: discovery[name] for name in ("features", "rejected", "stop_reason")}


def check_writable(folder: Path) -> None:
    """Fail now, and not after the search, if a result could not be saved in `folder`."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(f"Cannot write to the folder {folder}: {error.strerror}.") from None


def save_run(
    folder: Path, record: RunRecord, values: pd.DataFrame, weights: bytes | None, rows: Rows | None
) -> None:
    contents = {
        **({_ROWS: to_table(rows).to_parquet()} if rows else {}),
        **({_WEIGHTS: weights} if weights else {}),
        "values.parquet": values.to_parquet(),
        "summary.json": json.dumps(record.summary(), indent=2, ensure_ascii=False).encode(),
        "result.json": record.model_dump_json(indent=2).encode(),
    }
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # All are written before any is moved in, so that a full disk spares an earlier result.
        with tempfile.TemporaryDirectory(dir=folder) as staging:
            for name, content in contents.items():
                Path(staging, name).write_bytes(content)
            for name in contents:
                Path(staging, name).replace(folder / name)
        for name in {_WEIGHTS, _ROWS} - set(contents):
            (folder / name).unlink(missing_ok=True)  # of the result that was here before
    except OSError as error:
        raise FeatoptError(f"Cannot save the result in {folder}: {error.strerror}.") from error


def load_run(folder: Path) -> tuple[RunRecord, pd.DataFrame, bytes | None, Rows | None]:
    if not (folder / "result.json").is_file():
        raise InputError(f"{folder} holds no featopt result: there is no result.json in it.")
    subject = f"The result in {folder}"
    record = parse_versioned(folder / "result.json", RunRecord, FORMAT_VERSION, subject)
    try:
        is_trained = record.hybrid and record.hybrid.is_trained
        weights = (folder / _WEIGHTS).read_bytes() if is_trained else None
        rows = None
        if record.brief and (folder / _ROWS).exists():
            rows = from_table(pd.read_parquet(folder / _ROWS), record.classes)
        return record, pd.read_parquet(folder / "values.parquet"), weights, rows
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"{subject} is damaged: {error}") from None
