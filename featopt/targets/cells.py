"""One cell of a column: where it stands, and what it holds."""

import ast
import json
import re
import warnings
from contextlib import suppress
from typing import Any

import pandas as pd

from featopt.targets.labels import tidy

LINE = "line of the file"  # the name of the index of a column that was read from one

# A quote that is never closed takes in all the rest, so that no text is scanned twice.
_QUOTED = r"""'(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?"""
# NumPy prints an array with no commas, and names the type of a value within a list.
_PRINTED = re.compile(rf"""({_QUOTED}|[\w.}}\])])(\s++(?=['"\w{{\[-]))?""", re.DOTALL)
_TYPE_NAME = re.compile(rf"({_QUOTED})|\b(?:np\.\w+|array)(?=\()|,\s+dtype=\w+", re.DOTALL)


def is_from_file(column: Any) -> bool:
    return isinstance(column, pd.Series | pd.DataFrame) and column.index.name == LINE


def place_at(column: Any, at: int) -> str:
    """Such as "line 2" of a file, or "row 0" in Python."""
    row = column.index[at] if isinstance(column, pd.Series | pd.DataFrame) else at
    return f"{'line' if is_from_file(column) else 'row'} {row}"


def place_of(cells: pd.Series, cell: Any) -> str:
    """Where it first occurs."""
    return place_at(cells, cells.tolist().index(cell))


def is_list(item: Any) -> bool:
    return isinstance(item, list | tuple) or len(getattr(item, "shape", ())) == 1


def as_text(cell: Any) -> Any:
    """A single value as CSV would hold it. Any other cell stays as it is."""
    if isinstance(cell, str | bytes) or not pd.api.types.is_scalar(cell):
        return cell
    return "" if pd.isna(cell) else str(tidy(cell))


def unpacked(cell: Any) -> Any:
    """The list or dict that a text spells, in JSON or as Python prints it. Otherwise the cell."""
    if not isinstance(cell, str) or (text := cell.strip())[:1] + text[-1:] not in ("[]", "{}"):
        return cell
    with suppress(ValueError, RecursionError):
        return json.loads(text, strict=False)
    literal = _PRINTED.sub(lambda x: x[1] + "," * bool(x[2]), _TYPE_NAME.sub(r"\1", text))
    faults = (ValueError, TypeError, SyntaxError, MemoryError, RecursionError)
    with suppress(*faults), warnings.catch_warnings(action="ignore"):
        return ast.literal_eval(literal)
    return cell
