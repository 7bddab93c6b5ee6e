"""What may be written over. Every command asks here before it does any work.

- A file that the user did not name changes only if featopt wrote it.
- An input, or one of a run's files, is never an output.
- No format is written under another format's suffix.
- The user's own sheets, answers and edits, or another task's run, need `overwrite`.
"""

import mimetypes
import os
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from pathlib import Path

import openpyxl
import pandas as pd

from featopt.errors import InputError
from featopt.fitted.record import RunRecord
from featopt.fitted.run_folder import RUN_FILES, foreign_files, is_run, load_record
from featopt.runtime.files import replacing
from featopt.store.journal import recorded_call
from featopt.store.locking import check_writable
from featopt.tables.codebook import Codebook
from featopt.tables.dialect import format_of
from featopt.tables.writing import sheets_mark, write_table

FORCE = "pass --force (in Python, overwrite=True)"

# Python's own table, and not the system's, so that every machine refuses the same names.
_TAKEN_SUFFIXES = {*mimetypes.MimeTypes().types_map[True]} | {
    ".arrow", ".avro", ".db", ".docx", ".dta", ".duckdb", ".feather", ".ipynb", ".jsonl", ".md",
    ".ndjson", ".npy", ".npz", ".numbers", ".ods", ".orc", ".parq", ".parquet", ".pickle", ".pkl",
    ".pptx", ".pq", ".rds", ".safetensors", ".sav", ".sqlite", ".tab", ".toml", ".xlsb", ".xlsm",
    ".xlsx", ".yaml", ".yml", ".7z", ".lz4", ".rar", ".tgz", ".zst",
}  # fmt: skip
_TABLES = (".csv", ".tsv", ".jsonl", ".json", ".parquet", ".xlsx", ".ndjson", ".tab", ".txt")
_REPORT_MARK = b"content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\""


def table_output(
    out: str | os.PathLike[str], columns: Sequence[str], inputs: Iterable[Path], overwrite: bool
) -> Path:
    path = _file_output(out, inputs)
    suffix, packing = format_of(path)
    can_be_packed = suffix not in (".parquet", ".xlsx") and packing != ".zst"
    if suffix in _TAKEN_SUFFIXES - {*_TABLES} or (packing and not can_be_packed):
        raise InputError(
            f"featopt does not write {suffix}{packing}, so it cannot write {path}. End the name in "
            f"{', '.join(_TABLES[:6])}. The first four may add .gz, .bz2, .xz or .zip."
        )
    if suffix == ".xlsx" and not overwrite:
        _check_sheets(path, {"Sheet1": columns})
    return path


def workbook_output(
    out: str | os.PathLike[str], headers: Mapping[str, Iterable[str]], overwrite: bool
) -> Path:
    if (path := _file_output(out)).suffix.lower() != ".xlsx":
        raise InputError(f"The tables make a workbook, so {path} must end in .xlsx.")
    if not overwrite:
        _check_sheets(path, headers)
    return path


def review_output(out: str | os.PathLike[str], overwrite: bool) -> Path:
    if (path := table_output(out, (), (), overwrite=True)).exists() and not overwrite:
        raise InputError(f"{path} exists, and may hold someone's answers. Name a new file.")
    return path


def check_new_tables(outs: Iterable[Path], others: list[Path], overwrite: bool) -> None:
    """For tables that a person goes on to edit. `others` are the command's other files."""
    taken = {each.expanduser().resolve() for each in others}
    for out in outs:
        if (path := table_output(out, (), others, overwrite=True)).resolve() in taken:
            raise InputError(f"{path} is named for two outputs.")
        if path.exists() and not overwrite:
            raise InputError(
                f"{path} exists, and may hold someone's edits. To replace it, {FORCE}."
            )
        taken.add(path.resolve())


def export_codebook(
    book: Codebook, out: str | os.PathLike[str] | None, overwrite: bool
) -> pd.DataFrame:
    table = book.as_table()
    if out is not None:
        check_new_tables([path := Path(out).expanduser()], [], overwrite)
        with replacing(path) as staged:
            write_table(lambda: iter([table]), staged)
    return table


def report_output(out: str | os.PathLike[str], is_named: bool) -> Path:
    suffix, packing = format_of(path := _file_output(out))
    if packing or suffix in _TAKEN_SUFFIXES - {".html", ".htm"}:
        raise InputError(f"The report is a web page, so {path} must end in .html.")
    if not is_named:
        check_own(path, _REPORT_MARK, "Name the report's file.")
    return path


def chart_output(out: Path) -> Path:
    if (path := _file_output(out)).suffix.lower() != ".png":
        raise InputError(f"The chart is a picture, so {path} must end in .png.")
    return path


def check_own(path: Path, mark: bytes | None, remedy: str) -> None:
    """For a name that featopt chose. Its own file of that name has the `mark` near its start."""
    if mark and path.is_file() and not path.is_symlink():
        with path.open("rb") as file:
            if mark in file.read(1000):
                return
    if os.path.lexists(path):
        raise InputError(f"{path} exists, and featopt did not write it. {remedy}")


def check_bench_output(folder: Path, data_sets: Iterable[str]) -> None:
    """Its tables and plots are written together, so results.json vouches for them all."""
    _check_outside_runs(folder)
    check_writable(folder)
    check_own(folder / "results.json", b'"cells": [', "Name another folder.")
    if not (folder / "results.json").exists() and not (folder / "cells").exists():
        for name in ("results.md", *(f"{each}.png" for each in data_sets)):
            check_own(folder / name, None, "Name another folder.")


def check_run_output(folder: Path, inputs: Iterable[Path] = ()) -> None:
    """A run's files have fixed names, so none of those may be the user's, even with `overwrite`."""
    _check_outside_runs(folder)
    if os.path.lexists(folder) and not folder.is_dir():
        raise InputError(f"Cannot write to the folder {folder}: it is a file.")
    check_writable(folder)
    for name in RUN_FILES:
        _check_no_input(folder / name, inputs)
    if foreign := foreign_files(folder):
        raise InputError(
            f"{folder} holds {', '.join(foreign)}, which featopt did not write. A run needs "
            "such names for its own files. Name another folder."
        )


def check_nothing_is_lost(folder: Path, record: RunRecord) -> None:
    earlier = load_record(folder)
    known = earlier.model_dump(include={"task", "classes"}) if earlier else recorded_call(folder)
    if known and (known["task"], known["classes"]) != (record.task, record.classes):
        raise InputError(
            f"{folder} holds the run of another task ({known['task']!r:.80}). Name another "
            f"folder or, to replace it, {FORCE}."
        )
    if earlier and not record.has_work_of(earlier):
        raise InputError(
            f"{folder} holds a result with a person's answers or edits that this one lacks. Name "
            f"another folder or, to replace it, {FORCE}."
        )


def _file_output(out: str | os.PathLike[str], inputs: Iterable[Path] = ()) -> Path:
    if (path := Path(out).expanduser()).is_dir():
        raise InputError(f"{path} is a folder. Name a file.")
    _check_no_input(path, inputs)
    _check_outside_runs(path)
    if (
        (linked := format_of(path.resolve())) != format_of(path)
        and linked[0] in _TAKEN_SUFFIXES
        and path.suffix
    ):
        raise InputError(f"{path} is a link to {path.resolve()}, which names another format.")
    if path.is_file() or not path.exists():
        check_writable(path.resolve().parent)
    return path


def _check_no_input(path: Path, inputs: Iterable[Path]) -> None:
    if path.exists() and any(each.exists() and path.samefile(each) for each in inputs):
        raise InputError(f"Writing would replace {path}. Name an output other than the input.")


def _check_outside_runs(path: Path) -> None:
    try:
        target = path.resolve()
        target.resolve(strict=target.is_symlink())  # since Python 3.13, only this finds a loop
    except (RuntimeError, OSError):
        raise InputError(f"Cannot write {path}: its links form a loop.") from None
    for each in (path, target, *target.parents):
        if each.name.lower() in RUN_FILES and is_run(each.parent):
            raise InputError(f"{path} belongs to the run in {each.parent}. Name another place.")


def _check_sheets(path: Path, headers: Mapping[str, Iterable[str]]) -> None:
    if not path.is_file() or not path.stat().st_size:
        return
    try:
        with closing(openpyxl.load_workbook(path, read_only=True)) as book:
            titles = book.sheetnames
            is_own = book.properties.keywords == sheets_mark(titles)
            if not is_own and set(titles) <= set(headers):  # version 0.1 left no mark
                header = next(book.worksheets[0].values, ())
                is_own = len(titles) > 2 or list(header) == list(headers[titles[0]])
    except (zipfile.BadZipFile, OSError, KeyError, ValueError, SyntaxError):
        is_own, titles = False, ["unreadable"]
    if not is_own:
        raise InputError(
            f"{path} has sheets that featopt did not write ({', '.join(titles)}), and all would "
            f"be lost. Name another file or, to replace it, {FORCE}."
        )
