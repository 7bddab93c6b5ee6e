"""Features as a table that a person can write and edit: out, and back in."""

import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
import pydantic

from featopt.errors import InputError, first_problem
from featopt.features.feature import Feature
from featopt.features.naming import check_features, name_for, unused_name
from featopt.tables.dialect import JSON, TAB_SEPARATED, format_of
from featopt.tables.headers import column_named, plain
from featopt.tables.table import read_table
from featopt.targets.cells import unpacked

_COLUMNS = (
    "name", "description", "includes", "excludes", "type", "values", "extraction_prompt", "code",
    "cut", "reader", "learned",
)  # fmt: skip
_WORDINGS = ("includes", "excludes")
_BETWEEN_VALUES, _BETWEEN_WORDINGS = "|\n;,", "|\n;"  # the first that a cell holds
_SUFFIXES = (".csv", ".parquet", ".xlsx", *JSON, *TAB_SEPARATED)
_PYTHON = re.compile(r"\bdef\s+\w+\s*\(|\blambda\b.*:|\bmeasure\s*=|\(text\b|\btext\.\w+\(")


@dataclass(frozen=True)
class Codebook:
    features: list[Feature]
    cuts: dict[str, float] = field(default_factory=dict)
    reader: str = ""  # whose scores the cuts suit
    learned: dict[str, str] = field(default_factory=dict)  # beside each cut, as JSON

    def as_table(self) -> pd.DataFrame:
        rows = [
            dict(each)
            | {name: _joined(getattr(each, name), _BETWEEN_WORDINGS) for name in _WORDINGS}
            | {"values": _joined(each.values), "cut": self.cuts.get(each.name)}
            | {"learned": self.learned.get(each.name, "")}
            for each in self.features
        ]
        table = pd.DataFrame(rows, columns=_COLUMNS)
        return table.assign(reader=[self.reader * (x.name in self.cuts) for x in self.features])


def as_codebook(given: Any, encoding: str = "utf-8") -> Codebook:
    """From a file, a table, or a list of features."""
    if isinstance(given, Codebook):
        return given
    if isinstance(given, pd.DataFrame):
        table = given.rename(columns=str).reset_index(drop=True)
        column_named(Path("The codebook"), table, "description")
        return _from_table(table, "the codebook")
    is_file = isinstance(given, str) and format_of(Path(given))[0] in _SUFFIXES
    if is_file or isinstance(given, os.PathLike):
        path = Path(given).expanduser()
        return _from_table(read_table(path, ["description"], encoding)[0], str(path))
    return Codebook(check_features(() if given is None else given))


def _from_table(table: pd.DataFrame, source: str) -> Codebook:
    """Columns with other names are the user's own."""
    present = [name for name in _COLUMNS if plain(name) in map(plain, table.columns)]
    columns = [column_named(Path(source), table, name) for name in present]
    features: list[Feature] = []
    cuts, learned, readers = {}, dict[str, str](), set()
    for line, *row in zip(table.index, *columns, strict=True):
        cells = {name: x for name, x in zip(present, map(_as_text, row), strict=True) if x}
        if not cells:
            continue
        cut, reader = cells.pop("cut", None), cells.pop("reader", "")
        own = cells.pop("learned", "")
        try:
            features.append(_feature(cells, [each.name for each in features]))
        except pydantic.ValidationError as error:
            raise InputError(f"Row {line} of {source}: {first_problem(error)}") from None
        if cut:
            cuts[features[-1].name] = _cut(cut, f"Row {line} of {source}")
            learned |= {features[-1].name: own} if own else {}
            readers.add(reader)
    if len(readers) > 1:
        raise InputError(f"The cuts in {source} are of several readers. Keep those of one.")
    return Codebook(check_features(features), cuts, min(readers, default=""), learned)


def _feature(cells: dict[str, str], taken: list[str]) -> Feature:
    name = "_".join(re.split(r"[\s-]+", cells.get("name", "").lower()))
    if not _PYTHON.search(cells.get("code", "")):  # to a researcher, a code is a feature's name
        code = "_".join(re.findall(r"[^\W_]+", cells.pop("code", "").lower()))
        code = re.sub(r"^(?=\d)", "code_", code) * code.isascii()
        name = name or (code and unused_name(code, taken))
    values = _split(cells.get("values", ""))
    usual = {"type": "literal" if values else "bool"}
    name = name or unused_name(name_for(cells.get("description", "")), taken)
    is_read_bool = (usual | cells)["type"].lower() == "bool" and "code" not in cells
    wordings = {x: _split(cells.get(x, "") * is_read_bool, _BETWEEN_WORDINGS) for x in _WORDINGS}
    return Feature.model_validate(usual | cells | wordings | {"name": name, "values": values})


def _as_text(cell: Any) -> str:
    if not pd.api.types.is_scalar(cell):
        return json.dumps(list(map(str, cell)))
    # In CSV, an apostrophe keeps a spreadsheet from taking a cell for a formula.
    return "" if pd.isna(cell) else re.sub(r"^'(?=[-+=@])", "", str(cell).strip())


def _cut(cell: str, where: str) -> float:
    with suppress(ValueError):
        if 0 <= (cut := float(cell.replace(",", "."))) <= 1:
            return cut
    raise InputError(f"{where} has the cut {cell!r:.40}. Write a number from 0 to 1, or nothing.")


def _joined(values: tuple[str, ...], marks: str = _BETWEEN_VALUES) -> str:
    joined = " | ".join(values)
    is_clear = _split(joined, marks) == list(values)
    return joined if is_clear else json.dumps(values, ensure_ascii=False)


def _split(cell: str, marks: str = _BETWEEN_VALUES) -> list[str]:
    if isinstance(listed := unpacked(cell), list):
        return list(map(str, listed))
    separator = next((mark for mark in marks if mark in cell), "|")
    return [value.strip() for value in cell.split(separator) if value.strip()]
