"""Each row's tags, from the forms in which programs export them."""

import csv
import re
from collections import Counter
from collections.abc import Mapping, Sequence, Set
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from featopt.errors import InputError
from featopt.targets.cells import as_text, is_from_file, is_list, place_at, unpacked
from featopt.targets.joined import split_joined
from featopt.targets.labels import is_missing, label_key, tidy
from featopt.targets.numbers import NO_NUMBER

_MARKS = dict.fromkeys(("1", "true", "yes", "x", "checked"), True)
_MARKS |= dict.fromkeys(("0", "false", "no", "unchecked"), False)
_BRACKETED = re.compile(r"\s*(?:\[([^\[\]]*)\]|\{([^{}:]*)\}|c?\((['\"].*['\"],?)\))\s*", re.S)


def are_nested(cells: pd.Series) -> bool:
    """Whether they hold lists or dicts. A class may itself be spelled "[0, 5]", among others."""
    if not all(isinstance(x, str) for x in cells if x is not None):
        return any(map(_is_nested, cells))
    filled = [unpacked(x) for x in set(cells) if x and label_key(x) not in NO_NUMBER]
    return any(isinstance(x, Mapping) for x in filled) or (
        bool(filled) and all(map(_is_nested, filled))
    )


def read_tags(cells: pd.Series, separators: Sequence[str], known: Sequence[Any]) -> list[Any]:
    """A list for each row, or None. `known` are the tags of the training rows."""
    texts = dict.fromkeys(x for x in cells if isinstance(x, str))
    listed = {text: found for text in texts if _is_nested(found := _listed(text))}
    rows = [listed.get(x, x) if isinstance(x, str) else x for x in cells]
    rows = [_tags_in(x, cells, at) if _is_nested(x) else x for at, x in enumerate(rows)]
    if lists := [x for x in rows if isinstance(x, list)]:  # then an empty cell or "NA" is no label
        gaps = NO_NUMBER - ({"none"} if is_from_file(cells) else {"none", ""})
        rows = [None if isinstance(x, str) and label_key(x) in gaps else x for x in rows]
    plain = Counter(x for x in rows if isinstance(x, str) and not is_missing(x))
    split = split_joined(plain, separators, {*known, *(x for row in lists for x in row)}, cells)
    rows = [split.get(x, []) if isinstance(x, str) else x for x in rows]
    rows = [x if x is None or isinstance(x, list) else [x] for x in rows]
    filled = [x for x in rows if x is not None and (x or lists)]
    if len(set(map(len, filled))) == 1 and len(filled[0]) > 1 and _are_bits(filled):
        return [x and np.flatnonzero([_MARKS[label_key(y)] for y in x]).tolist() for x in rows]
    return rows


def read_answers(table: pd.DataFrame, as_tags: bool) -> list[Any]:
    """From a column for each answer, which holds marks such as 0 and 1, or that answer's words.
    Words are classes, unless a row has several."""
    cells = table.astype(object).map(lambda x: str(as_text(x)).strip())
    keys = cells.map(label_key)
    words = [set(column) - {""} for _, column in keys.items()]
    are_words = all(len(x) <= 1 for x in words) and len(set().union(*words)) == sum(map(len, words))
    if are_words:
        names = [next(filter(None, column), "") for _, column in cells.items()]
        is_ticked = (keys != "").to_numpy(copy=True)
        is_ticked[:1] &= not is_ticked[:1].all() or is_ticked[1:].sum(axis=1).max(initial=0) > 1
    elif not (is_mark := keys.isin(["", *_MARKS]).to_numpy()).all():
        at, column = np.argwhere(~is_mark)[0]
        raise InputError(
            "The labels must be one column, or a table of 0 and 1 with one for each tag, but "
            f"{table.columns[column]!r} has {cells.iloc[at, column]!r:.40} in "
            f"{place_at(table, at)}."
        )
    else:
        names, is_ticked = list(table.columns), keys.map(_MARKS.get).to_numpy(bool)
        is_ticked = is_ticked & (keys != "").to_numpy()
    rows = [list(compress(names, row)) for row in is_ticked]
    if are_words and not as_tags and max(map(len, rows), default=0) <= 1:
        return [row[0] if row else None for row in rows]
    # Where a no is written, a row with nothing written was not answered.
    has_no = not are_words and any(_MARKS[x] is False for own in words for x in own)
    is_blank = (keys == "").all(axis=1)
    return [None if has_no and x else row for row, x in zip(rows, is_blank, strict=True)]


def _is_nested(cell: Any) -> bool:
    return is_list(cell) or isinstance(cell, Mapping | Set)


def _are_bits(rows: list[list[Any]]) -> bool:
    return {label_key(x) for row in rows for x in row} <= {"0", "1", "true", "false"}


def _listed(text: str) -> Any:
    """Also a list as PostgreSQL or R writes it, or as Stack Exchange does: <a><b>."""
    if re.fullmatch(r"(<[^<>]+>)+", text):
        return text[1:-1].split("><")
    if _is_nested(found := unpacked(text)) or not (inner := _BRACKETED.fullmatch(text)):
        return found
    items = " ".join("".join(inner.groups("")).split())
    quote = "'" if items.startswith("'") else '"'
    return next(csv.reader([items], quotechar=quote, skipinitialspace=True))


def _tags_in(cell: Any, cells: pd.Series, at: int) -> list[Any] | None:
    tags = sorted(cell, key=str) if isinstance(cell, Set) else cell
    if isinstance(cell, Mapping):
        given = {name: x for name, x in cell.items() if x is not None}
        if len(given) == 1 and is_list(*given.values()):  # as Label Studio's {"choices": [...]}
            (tags,) = given.values()
        elif all(label_key(x) in _MARKS for x in given.values()):
            return [name for name, x in given.items() if _MARKS[label_key(x)]]
    if is_list(tags) and not any(map(_is_nested, tags)):
        tags = [tidy(x.item() if isinstance(x, np.generic) else x) for x in tags if not pd.isna(x)]
        if not any(isinstance(x, float) for x in tags):
            return [x for x in tags if not is_missing(x)]
    raise InputError(
        f"The tags in {place_at(cells, at)} are {cell!r:.60}. Expected a list of names, or a 0 or "
        "a 1 for each tag."
    )
