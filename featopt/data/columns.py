"""Columns as users pass them: lists, arrays, Series and other iterables."""

import re
from collections.abc import Iterable, Mapping, Sequence, Set
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from featopt.data.chats import is_list, is_log, transcript
from featopt.errors import InputError
from featopt.targets.labels import is_missing
from featopt.targets.tags import split_tags

LONGEST_TEXT = 5_000_000  # characters: longer than almost any book

_IMAGE = re.compile(
    r"data:image/.*|(\S+|(\S*[/\\])[^\n]*)\.(avif|bmp|gif|heic|jpe?g|png|svg|tiff?|webp)(\?\S*)?",
    re.IGNORECASE,
)


def as_list(column: Any, name: str) -> list[Any]:
    """The items as plain Python values, with None for each kind of missing."""
    if isinstance(column, str | bytes):
        raise InputError(f"`{name}` must be a list with an item per row, but got one string.")
    if isinstance(column, Mapping | Set) or not isinstance(column, Iterable):
        raise InputError(f"`{name}` must be a list or a column, but got {type(column).__name__}.")
    if len(shape := getattr(column, "shape", ())) > 1:
        if shape[1:] != (1,):
            pairs = ' For pairs, pass kind="preference".' * (shape[1:] == (2,) and name == "texts")
            raise InputError(
                f"`{name}` must be one column, but got a table of shape {shape}. Pass table[NAME]."
                + pairs
            )
        column = _only_column(column)
    if hasattr(column, "to_pylist"):  # Arrow's items are objects of its own
        column = column.to_pylist()
    items = [item.item() if isinstance(item, np.generic) else item for item in column]
    return [None if pd.api.types.is_scalar(item) and pd.isna(item) else item for item in items]


def as_rows(table: Any, name: str) -> list[Any]:
    """As `as_list`, but each row of a table of several columns is a list."""
    if len(shape := getattr(table, "shape", ())) != 2 or shape[1:] == (1,):
        return as_list(table, name)
    if names := getattr(table, "column_names", None):
        columns = [table[each] for each in names]
    else:
        cells = table.toarray() if hasattr(table, "toarray") else np.asarray(table, dtype=object)
        columns = list(cells.T)
    return list(map(list, zip(*(as_list(column, name) for column in columns), strict=True)))


def as_tags(labels: Any, name: str, may_be_joined: bool) -> list[list[Any] | None] | None:
    """Each row's tags: from lists, from a table of 0 and 1, or from joined names. None if the
    labels are none of those."""
    rows = [sorted(x, key=str) if isinstance(x, Set) else x for x in as_rows(labels, name)]
    if not (lists := [as_list(row, name) for row in rows if is_list(row)]) and not may_be_joined:
        return None
    names = list(getattr(labels, "column_names", None) or getattr(labels, "columns", ()))
    is_marks = len(set(map(len, lists))) == 1 and len(lists[0]) > 1
    if is_marks and all(x in (0, 1) for row in lists for x in row) and len(lists) == len(rows):
        names = names if names[1:] else list(range(len(lists[0])))
        return [list(compress(names, row)) for row in lists]
    if getattr(labels, "shape", ())[1:] > (1,):
        raise InputError(
            f"`{name}` must be one column, or a table of 0 and 1 with one for each tag."
        )

    def tags_of(row: Any) -> list[Any]:
        if isinstance(row, str):
            return split_tags(row)
        return [x for x in as_list(row, name) if not is_missing(x)] if is_list(row) else [row]

    return [None if row is None else tags_of(row) for row in rows]


def _only_column(table: Any) -> Any:
    if names := getattr(table, "column_names", None):  # Hugging Face and Arrow
        return table[names[0]]
    return np.asarray(table)[:, 0]


def as_texts(column: Any, name: str = "texts") -> list[str]:
    """A missing text is empty. A list, of texts or of a chat's turns, gets a line for each."""
    texts = []
    for row, item in enumerate(as_list(column, name)):
        if is_log(item):
            item = transcript(item, f"Row {row} of `{name}`")
        parts = list(item) if is_list(item) else [item]
        if not all(part is None or isinstance(part, str) for part in parts):
            raise InputError(f"`{name}` must hold strings, but row {row} is {item!r:.60}.")
        text = "\n".join(part or "" for part in parts).replace("\r\n", "\n").strip()
        if len(text) > LONGEST_TEXT:
            raise InputError(
                f"Row {row} of `{name}` has {len(text):,} characters, and the limit is "
                f"{LONGEST_TEXT:,}. Split it, or pass its start."
            )
        # Half an emoji, left by a cut in UTF-16, cannot be sent to any model.
        texts.append(text.encode(errors="replace").decode())
    return texts


def check_not_images(texts: Sequence[str]) -> None:
    sample = [text for text in texts[:: len(texts) // 200 + 1] if text]
    paths = [text for text in sample if _IMAGE.fullmatch(text)]
    if len(paths) > 0.8 * len(sample):
        raise InputError(
            f"The texts are images or their paths, such as {paths[0]!r:.60}. featopt reads only "
            "text: pass the images' captions, or the words in them."
        )


def class_names(labels: Any, classes: Sequence[Any]) -> dict[Any, str]:
    """What the numbers stand for in a Hugging Face column of class labels."""
    names = getattr(getattr(labels, "features", None), "names", ())
    return {number: name for number, name in enumerate(names) if number in classes}


def category_order(labels: Any) -> list[Any] | None:
    """That of an ordered pandas Categorical. Two classes gain nothing from an order."""
    dtype = (
        labels.dtypes.iloc[0]
        if isinstance(labels, pd.DataFrame)
        else getattr(labels, "dtype", None)
    )
    if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered and len(dtype.categories) > 2:
        return as_list(dtype.categories, "labels")
    return None


def aligned(texts: Any, column: Any, name: str) -> Any:
    """In the order of the texts, if both are pandas objects."""
    if not all(isinstance(x, pd.Series | pd.DataFrame) for x in (texts, column)):
        return column
    indexes = own, other = texts.index, column.index
    if own.equals(other) or len(own) != len(other):  # the lengths have a message of their own
        return column
    if own.is_unique and other.is_unique and own.isin(other).all():
        return column.iloc[other.get_indexer(own)]
    if any(each.equals(pd.RangeIndex(len(own))) for each in indexes):  # that only counts the rows
        return column
    raise InputError(
        f"The texts and {name} have different indexes, so it is unclear which rows belong "
        f"together. Take both from one table or, to pair them by position, pass {name}.to_numpy()."
    )


def index_of(column: Any, length: int) -> pd.Index:
    return column.index if isinstance(column, pd.Series | pd.DataFrame) else pd.RangeIndex(length)
