"""A result on disk: JSON, Parquet and safetensors, with no pickle and no key in it."""

import json
import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pyarrow.parquet

from featopt.errors import FeatoptError, InputError
from featopt.fitted.record import FORMAT_VERSION, RunRecord
from featopt.fitted.rows import Rows, from_table, to_table
from featopt.runtime.files import replacing
from featopt.store.cache import digest
from featopt.store.journal import FILE_NAME as JOURNAL
from featopt.store.journal import keep_only_for
from featopt.store.locking import LOCK, locked
from featopt.store.versions import parse_versioned

HYBRID_WEIGHTS, DISTILLED_WEIGHTS = "encoder.safetensors", "distilled.safetensors"
_ROWS, _VALUES, _RAW = "rows.parquet", "values.parquet", "raw.parquet"
_STAGING, _COMMITTED = ".saving", ".saved"
_RESULT, _SUMMARY, _LOOKS = "result.json", "summary.json", "holdout-looks.json"
_SAVED = (_RESULT, _SUMMARY, _VALUES, _RAW, _ROWS, HYBRID_WEIGHTS, DISTILLED_WEIGHTS)
RUN_FILES = (*_SAVED, _LOOKS, JOURNAL, LOCK, _STAGING, _COMMITTED)


def is_run(folder: Path) -> bool:
    """Finished or not, and whole or damaged."""
    return (folder / JOURNAL).is_file() or _is_versioned(_newest(folder, _RESULT))


def foreign_files(folder: Path) -> list[str]:
    """Those that have the name of a run's file, but that no run wrote."""
    has_result = _is_versioned(_newest(folder, _RESULT))
    weights = [HYBRID_WEIGHTS, DISTILLED_WEIGHTS]
    with suppress(InputError):  # a damaged result cannot say which are its own
        if has_result and (record := load_record(folder)) and not (folder / _COMMITTED).exists():
            weights = _weights_of(record)

    def is_own(path: Path) -> bool:
        if path.name in (_STAGING, _COMMITTED):
            is_folder = path.is_dir() and not path.is_symlink()
            return is_folder and all(each.name in _SAVED for each in path.iterdir())
        if not path.is_file():
            return False
        if path.name == LOCK:  # taking a lock empties its file
            return not path.stat().st_size
        if path.name in (_RESULT, _SUMMARY, _LOOKS):
            return _is_versioned(path)
        if has_result and path.name == _ROWS:
            with suppress(pyarrow.ArrowException):
                return {"part", "unit"} <= set(pyarrow.parquet.read_schema(path).names)
        return path.name == JOURNAL or (
            has_result and path.name in (_VALUES, _RAW, _ROWS, *weights)
        )

    return [x for x in RUN_FILES if os.path.lexists(folder / x) and not is_own(folder / x)]


def _is_versioned(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return bool(re.match(rb'\s*{\s*"format_version"', file.read(100)))
    return False


def _weights_of(record: RunRecord) -> list[str]:
    names = [HYBRID_WEIGHTS] * bool(record.hybrid and record.hybrid.is_trained)
    return names + [DISTILLED_WEIGHTS] * bool(record.distilled)


def count_look(folder: Path, record: RunRecord, known: int) -> int:
    """One more than the most looks at this run's holdout that the folder, or the caller, knows of.

    An edit that is never saved has still seen the holdout, so the folder keeps the count.
    """
    path, key, looks = folder / _LOOKS, digest(record.task, record.call), known + 1
    if _is_versioned(path):
        with suppress(ValueError, TypeError):
            looks = max(looks, json.loads(path.read_bytes()).get(key, 0) + 1)
    elif os.path.lexists(path) or not is_run(folder):
        return looks
    with suppress(FeatoptError), replacing(path) as staged:  # a folder may be read-only
        staged.write_text(json.dumps({"format_version": 1, key: looks}))
    return looks


def save_run(
    folder: Path, record: RunRecord, raw: pd.DataFrame, weights: dict[str, bytes], rows: Rows | None
) -> None:
    contents = {
        **({_ROWS: to_table(rows).to_parquet()} if rows else {}),
        **weights,
        _VALUES: record.values_of(raw).to_parquet(),
        _RAW: raw.to_parquet(),
        _SUMMARY: json.dumps(record.summary(), indent=2, ensure_ascii=False).encode(),
        _RESULT: record.model_dump_json(indent=2).encode(),
    }
    with locked(folder):
        try:
            _write_all(folder, contents)
            keep_only_for(record.call, folder)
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
    if not (path := _newest(folder, _RESULT)).is_file():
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
        weights = {name: _newest(folder, name).read_bytes() for name in _weights_of(record)}
        raw = pd.read_parquet(_newest(folder, _VALUES if record.cuts is None else _RAW))
        record.check_whole(raw.columns)
        rows = None
        if record.brief and (path := _newest(folder, _ROWS)).exists():
            rows = from_table(pd.read_parquet(path), record.target)
        return record, raw, weights, rows
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"The result in {folder} is damaged: {error}") from None
