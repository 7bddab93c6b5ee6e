"""Columns as users pass them: lists, arrays, Series and other iterables."""

import warnings
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

import numpy as np
import pandas as pd

from featopt.errors import InputError

CLASS_NAMES = "class names"  # in a table's `attrs`, by column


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
        column = as_table(column).iloc[:, 0]
    # Arrow's items are objects of its own.
    items = column.to_pylist() if hasattr(column, "to_pylist") else column
    items = [item.item() if isinstance(item, np.generic) else item for item in items]
    if class_names(column):  # Hugging Face marks a row without a label so
        items = [None if str(item) == "-1" else item for item in items]
    return [None if pd.api.types.is_scalar(item) and pd.isna(item) else item for item in items]


def as_cells(column: Any, name: str) -> pd.Series:
    """As `as_list`, with the column's own name and index, by which a message names a row."""
    items = as_list(column, name)
    return pd.Series(items, index_of(column, len(items)), object, getattr(column, "name", None))


def is_table(given: Any) -> bool:
    """Of several columns."""
    return len(shape := getattr(given, "shape", ())) == 2 and shape[1:] != (1,)


def as_table(table: Any) -> pd.DataFrame:
    if hasattr(table, "to_pandas"):  # Polars, Arrow and Hugging Face
        return table.to_pandas()
    return pd.DataFrame(table.toarray() if hasattr(table, "toarray") else table)


def as_rows(table: Any, name: str) -> list[Any]:
    """As `as_list`, but each row of a table of several columns is a list."""
    return as_table(table).to_numpy(object).tolist() if is_table(table) else as_list(table, name)


def class_names(labels: Any, classes: Sequence[Any] | None = None) -> dict[Any, str]:
    """What the numbers stand for in a Hugging Face column of class labels, or of lists of them."""
    if isinstance(labels, pd.Series):  # as a Parquet file gives it
        names = labels.attrs.get(CLASS_NAMES, {}).get(labels.name, ())
    else:
        kind = getattr(labels, "features", None)
        names = getattr(getattr(kind, "feature", kind), "names", ())
    return {number: x for number, x in enumerate(names) if classes is None or number in classes}


def category_order(labels: Any) -> list[Any] | None:
    """That of an ordered pandas Categorical. Two classes gain nothing from an order."""
    dtype = getattr(
        labels.iloc[:, 0] if isinstance(labels, pd.DataFrame) else labels, "dtype", None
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
        warnings.warn(
            f"The texts and {name} are in different orders, and are paired by their index. To pair "
            f"them by position, pass {name}.to_numpy().",
            stacklevel=2,
        )
        return column.iloc[other.get_indexer(own)]
    if any(each.equals(pd.RangeIndex(len(own))) for each in indexes):  # that only counts the rows
        return column
    raise InputError(
        f"The texts and {name} have different indexes, so it is unclear which rows belong "
        f"together. Take both from one table or, to pair them by position, pass {name}.to_numpy()."
    )


def index_of(column: Any, length: int) -> pd.Index:
    return column.index if isinstance(column, pd.Series | pd.DataFrame) else pd.RangeIndex(length)
