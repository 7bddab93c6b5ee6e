"""A result on disk: JSON, Parquet and safetensors, with no pickle and no key in it."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import pandas as pd
import pydantic

from featopt.data.sentences import Span
from featopt.data.task import TaskSpec
from featopt.errors import FeatoptError, InputError
from featopt.evaluation.holdout import Holdout
from featopt.evaluation.importance import Contrast, Importance
from featopt.evaluation.linear import LinearModel
from featopt.evaluation.review import Review
from featopt.features.encoding import DEFAULT_CUT, apply_cuts
from featopt.features.feature import Feature
from featopt.fitted.rows import Rows, from_table, to_table
from featopt.readers.base import ReaderRecord
from featopt.readers.distilled import DistilledRecord
from featopt.runtime.cost import Cost
from featopt.search.base import Discovery
from featopt.store.journal import FILE_NAME as JOURNAL
from featopt.store.versions import parse_versioned
from featopt.targets.base import Target
from featopt.targets.labels import Label
from featopt.targets.registry import TARGETS

FORMAT_VERSION = 5
HYBRID_WEIGHTS, DISTILLED_WEIGHTS = "encoder.safetensors", "distilled.safetensors"
_ROWS, _VALUES, _RAW = "rows.parquet", "values.parquet", "raw.parquet"
_NOT_IN_SUMMARY = (
    "model", "hybrid", "importance", "contrasts", "rationales", "text_column", "brief", "call",
    "read_together",
)  # fmt: skip
_STAGING, _COMMITTED = ".saving", ".saved"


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
    distilled: DistilledRecord | None = None  # if so, it reads in place of the reader
    importance: dict[str, Importance]
    holdout: Holdout | None
    cost: Cost
    notes: list[str]
    text_column: str | None = None  # set by the command line, for its later commands
    brief: TaskSpec | None = None
    call: dict[str, Any] = {}  # what decided the outcome, with the data as hashes
    sources: dict[str, str | None] = {}  # open each role's model again
    helpers: dict[str, str] = {}  # the judge and the embedder, or "none"; from format 5
    edits: list[str] = []  # in words
    # After an edit, the lists of features that a joint reader is asked for, dropped ones included.
    read_together: list[list[Feature]] = []
    # The raw score above which a text has a feature. None up to format 3, where that score was
    # itself the value.
    cuts: dict[str, float] | None = None
    contrasts: dict[str, Contrast] = {}
    rationales: dict[str, dict[int, Span]] = {}  # by feature, and then by position in the input
    reviews: dict[str, Review] = {}  # by column

    @property
    def target(self) -> Target:
        return TARGETS[self.model.kind](self.classes)

    @property
    def class_shares(self) -> list[float]:
        return self.brief.class_shares if self.brief else []

    @property
    def has_users_work(self) -> bool:
        """Whether running its call again would lose something."""
        return bool(self.edits or self.reviews)

    def cut_of(self, column: str) -> float:
        return (self.cuts or {}).get(column, DEFAULT_CUT)

    def values_of(self, raw: pd.DataFrame, features: list[Feature] | None = None) -> pd.DataFrame:
        if self.cuts is None:
            return raw
        return apply_cuts(features or self.discovery.features, raw, self.cuts)

    def column_of_texts(self, named: str | None) -> str:
        return named or self.text_column or "text"

    def summary(self) -> dict[str, Any]:
        """The content of summary.json: the outcome, without any example text."""
        whole = json.loads(self.model_dump_json())
        discovery = whole.pop("discovery")
        for name in _NOT_IN_SUMMARY:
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
    folder: Path,
    record: RunRecord,
    raw: pd.DataFrame,
    weights: dict[str, bytes],
    rows: Rows | None,
) -> None:
    contents = {
        **({_ROWS: to_table(rows).to_parquet()} if rows else {}),
        **weights,
        _VALUES: record.values_of(raw).to_parquet(),
        _RAW: raw.to_parquet(),
        "summary.json": json.dumps(record.summary(), indent=2, ensure_ascii=False).encode(),
        "result.json": record.model_dump_json(indent=2).encode(),
    }
    with locked(folder):
        try:
            _write_all(folder, contents)
        except OSError as error:
            raise FeatoptError(
                f"Cannot save the result in {folder}: {error.strerror}. What was there is unharmed."
            ) from error


def _write_all(folder: Path, contents: dict[str, bytes]) -> None:
    _move_in(folder)
    # One rename commits all the files, so that a kill or a full disk spares an earlier result.
    staging = folder / _STAGING
    try:
        staging.mkdir(exist_ok=True)
        for name, content in contents.items():
            with (staging / name).open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        if _ROWS not in contents:
            (folder / _ROWS).unlink(missing_ok=True)
        staging.rename(folder / _COMMITTED)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    _move_in(folder)
    for name in {HYBRID_WEIGHTS, DISTILLED_WEIGHTS} - contents.keys():
        (folder / name).unlink(missing_ok=True)  # of the result that was here before


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """For one writer. The system frees the lock when its process ends, even by a kill."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(folder.resolve() / ".lock", timeout=0, is_singleton=True)
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"Another run is writing to {folder}. Name another folder.") from None
    except OSError as error:
        raise InputError(f"Cannot write to the folder {folder}: {error.strerror}.") from None
    try:
        yield
    finally:
        lock.release()


def _move_in(folder: Path) -> None:
    shutil.rmtree(folder / _STAGING, ignore_errors=True)
    if (committed := folder / _COMMITTED).is_dir():
        for path in committed.iterdir():
            path.replace(folder / path.name)
        committed.rmdir()


def _newest(folder: Path, name: str) -> Path:
    return path if (path := folder / _COMMITTED / name).exists() else folder / name


def load_record(folder: Path) -> RunRecord | None:
    if not (path := _newest(folder, "result.json")).is_file():
        return None
    return parse_versioned(path, RunRecord, FORMAT_VERSION, f"The result in {folder}")


def load_run(folder: Path) -> tuple[RunRecord, pd.DataFrame, dict[str, bytes], Rows | None]:
    if (record := load_record(folder)) is None:
        is_begun = (folder / JOURNAL).exists()
        reason = (
            "its run is unfinished, so repeat it" if is_begun else "there is no result.json in it"
        )
        raise InputError(f"{folder} holds no featopt result: {reason}.")
    try:
        names = [HYBRID_WEIGHTS] * bool(record.hybrid and record.hybrid.is_trained)
        names += [DISTILLED_WEIGHTS] * bool(record.distilled)
        weights = {name: _newest(folder, name).read_bytes() for name in names}
        rows = None
        if record.brief and (path := _newest(folder, _ROWS)).exists():
            rows = from_table(pd.read_parquet(path), record.target)
        raw = pd.read_parquet(_newest(folder, _VALUES if record.cuts is None else _RAW))
        return record, raw, weights, rows
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"The result in {folder} is damaged: {error}") from None
