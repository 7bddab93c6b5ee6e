"""A result on disk: JSON, Parquet and safetensors, with no pickle and no key in it."""

import json
import os
import shutil
from pathlib import Path

import pandas as pd

from featopt.errors import FeatoptError, InputError
from featopt.fitted.record import FORMAT_VERSION, RunRecord
from featopt.fitted.rows import Rows, from_table, to_table
from featopt.store.journal import FILE_NAME as JOURNAL
from featopt.store.locking import locked
from featopt.store.versions import parse_versioned

HYBRID_WEIGHTS, DISTILLED_WEIGHTS = "encoder.safetensors", "distilled.safetensors"
_ROWS, _VALUES, _RAW = "rows.parquet", "values.parquet", "raw.parquet"
_STAGING, _COMMITTED = ".saving", ".saved"


def save_run(
    folder: Path, record: RunRecord, raw: pd.DataFrame, weights: dict[str, bytes], rows: Rows | None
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
