"""Files whose columns have names of their own: JSON Lines and Parquet."""

import io
import json
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow

from featopt.data.headers import plain
from featopt.errors import InputError


def read_parquet(path: Path) -> pd.DataFrame:
    try:
        table = pd.read_parquet(path, dtype_backend="numpy_nullable")
    except pyarrow.ArrowException as error:
        raise InputError(f"{path} is no Parquet file, or is damaged: {error}") from None
    if any(table.index.names):  # ids that pandas stored as the index
        table = table.reset_index(allow_duplicates=True)
    return table.rename(columns=str).set_axis(range(1, len(table) + 1))


def read_json_lines(path: Path, content: str) -> pd.DataFrame:
    """An object a line, or one list of objects."""
    if content.lstrip().startswith("["):
        objects = dict(enumerate(_parsed(path, content, 1), 1))
    else:
        lines = enumerate(io.StringIO(content, newline=None), 1)
        objects = {at: _parsed(path, line.strip(), at) for at, line in lines if line.strip()}
    spellings: dict[str, str] = {}
    rows = {}
    for at, fields in objects.items():
        if not isinstance(fields, dict):
            raise InputError(f"Row {at} of {path} must be a JSON object, not {fields!r:.60}.")
        # Files that were joined may spell one key in two ways.
        row = {spellings.setdefault(plain(key), key): value for key, value in fields.items()}
        rows[at] = row if len(row) == len(fields) else fields
    return pd.DataFrame(list(rows.values()), index=list(rows), dtype=object)


def _parsed(path: Path, text: str, first_line: int) -> Any:
    try:
        return json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        raise InputError(
            f"Line {first_line + error.lineno - 1} of {path} is not JSON ({error.msg}). "
            "Write one whole object a line."
        ) from None
