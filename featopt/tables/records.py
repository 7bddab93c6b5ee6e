"""Files whose columns have names of their own: JSON Lines and Parquet."""

import json
import re
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pandas as pd
import pyarrow
import pyarrow.parquet

from featopt.data.columns import CLASS_NAMES
from featopt.errors import InputError
from featopt.tables.chunks import (
    LARGEST_DOCUMENT_MB,
    LONGEST_ROW,
    MAX_ROWS,
    Lines,
    check_limit,
    chunked,
)
from featopt.tables.headers import plain

_READ_BYTES = 2**20  # at a time, since one row group may be larger than memory
_NO_KEY = "__HIVE_DEFAULT_PARTITION__"
_DECODER = json.JSONDecoder(strict=False)


def parquet_chunks(path: Path) -> Iterator[pd.DataFrame]:
    try:
        with pyarrow.parquet.ParquetFile(path, buffer_size=_READ_BYTES, pre_buffer=False) as file:
            indexes = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
            for group in map(file.metadata.row_group, range(file.num_row_groups)):
                mean = group.total_byte_size / max(group.num_rows, 1)
                check_limit(f"A row of {path}", mean, LONGEST_ROW, "bytes")
            rows, names = range(0), _class_names(file.schema_arrow.metadata or {})
            for batch in file.iter_batches(MAX_ROWS, use_threads=False):
                rows = range(rows.stop, rows.stop + len(batch))
                table = batch.to_pandas(ignore_metadata=True, integer_object_nulls=True)
                table.attrs[CLASS_NAMES] = names
                yield _with_ids(table, indexes, rows).set_axis(range(rows.start + 1, rows.stop + 1))
    except MemoryError:
        raise InputError(f"The cells of {path} are too large for the memory there is.") from None
    except pyarrow.ArrowException as error:
        raise InputError(f"{path} is no Parquet file, or is damaged: {error}") from None


def parquet_files(folder: Path) -> list[Path]:
    """At any depth, in the order of their numbers. Spark's own files start with "_" or "."."""
    found = (x.relative_to(folder) for x in folder.rglob("*") if x.suffix.lower() == ".parquet")
    data = [
        x for x in found if (folder / x).is_file() and not re.search(r"(^|/)[_.]", x.as_posix())
    ]
    if not data:
        raise InputError(f"{folder} is a folder with no Parquet file in it. Name a file.")
    data.sort(key=lambda x: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(x)))
    return [folder / each for each in data]


def folder_chunks(folder: Path) -> Iterator[pd.DataFrame]:
    """A folder named as `month=2024-01` gives its files' rows that column."""
    columns, count = dict[str, None](), 0
    for path in parquet_files(folder):
        named = (unquote(x).partition("=") for x in path.relative_to(folder).parent.parts)
        keys = {x: None if y == _NO_KEY else y for x, is_key, y in named if is_key}
        for table in parquet_chunks(path):
            table = table.assign(**{x: y for x, y in keys.items() if x not in table})
            columns |= dict.fromkeys(table.columns)
            rows = range(count + 1, (count := count + len(table)) + 1)
            yield table.reindex(columns=list(columns)).set_axis(rows)


def _class_names(metadata: dict[bytes, bytes]) -> dict[str, list[str]]:
    """By column, where Hugging Face wrote the file."""
    kinds = json.loads(metadata.get(b"huggingface", "{}")).get("info", {}).get("features", {})
    return {x: y.get("feature", y).get("names", []) for x, y in kinds.items() if "_type" in y}


def _with_ids(table: pd.DataFrame, indexes: list[Any], rows: range) -> pd.DataFrame:
    """An index that pandas stored under a name comes first, and one without a name is dropped."""
    for index in reversed(indexes):
        if isinstance(index, str):
            name, ids = not index.startswith("__index_level_") and index, table.pop(index)
        else:
            name, ids = index["name"], [index["start"] + row * index["step"] for row in rows]
        if name:
            table.insert(0, name, ids, allow_duplicates=True)
    return table


def json_chunks(path: Path, lines: Lines) -> Iterator[pd.DataFrame]:
    """A chunk has the keys of those before it, and then any new ones."""
    spellings: dict[str, str] = {}
    keys: dict[str, None] = {}
    for chunk in chunked(_objects(path, lines), lambda fields: len(str(fields))):
        for at, fields in chunk.items():
            if not isinstance(fields, dict):
                raise InputError(f"Row {at} of {path} must be a JSON object, not {fields!r:.60}.")
            # Files that were joined may spell one key in two ways.
            row = {spellings.setdefault(plain(key), key): value for key, value in fields.items()}
            chunk[at] = row if len(row) == len(fields) else fields
            keys |= dict.fromkeys(chunk[at])
        yield pd.DataFrame(list(chunk.values()), list(chunk), list(keys), dtype=object)


def _objects(path: Path, lines: Lines) -> Iterator[tuple[int, Any]]:
    """An object a line, or one list of objects, which is read whole."""
    if next(filter(str.strip, lines()), "").lstrip().startswith("["):
        for size in accumulate(map(len, lines())):
            check_limit(f"The JSON list in {path}", size / 1e6, LARGEST_DOCUMENT_MB, "MB")
        yield from enumerate(_parsed(path, "".join(lines()), 1), 1)
        return
    for at, line in enumerate(lines(), 1):
        check_limit(f"Line {at} of {path}", len(line), LONGEST_ROW, "characters")
        if line.strip():
            yield at, _parsed(path, line.strip(), at)


def _parsed(path: Path, text: str, first_line: int) -> Any:
    try:
        parsed = _DECODER.decode(text)
        if "\\ud" not in text.lower():
            return parsed
        # Half an emoji, left by a cut in UTF-16, could not be written out again.
        return json.loads(json.dumps(parsed, ensure_ascii=False).encode(errors="replace"))
    except json.JSONDecodeError as error:
        raise InputError(
            f"Line {first_line + error.lineno - 1} of {path} is not JSON ({error.msg}). "
            "Write one whole object a line."
        ) from None
    except (RecursionError, ValueError) as error:
        raise InputError(f"Line {first_line} of {path} cannot be read: {error}") from None
