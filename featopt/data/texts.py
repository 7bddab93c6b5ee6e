"""Texts as users pass them: strings, lists of them, chats, traces, and rows of named fields."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from pydantic_core import to_jsonable_python

from featopt.data.chats import as_log, as_usual_log, transcript
from featopt.data.columns import as_cells, as_table, is_table
from featopt.data.fields import field_name, field_spans, joined
from featopt.errors import InputError
from featopt.targets.cells import as_text, is_list, place_at

LONGEST_TEXT = 5_000_000  # characters: longer than almost any book

_IMAGE = re.compile(
    r"data:image/.*|(\S+|(\S*[/\\])[^\n]*)\.(avif|bmp|gif|heic|jpe?g|png|svg|tiff?|webp)(\?\S*)?",
    re.IGNORECASE,
)
_EMBEDDED = re.compile(r"data:(\w+)/[\w.+-]+;base64,[\w+/=]+")


class Record(dict[str, Any]):
    """A row's fields, even if their names are those of a chat's turn."""


def as_items(given: Any, name: str = "texts") -> pd.Series:
    """A row of a table with named columns is a dict."""
    table = as_table(given) if is_table(given) else None
    if table is not None and all(isinstance(x, str) for x in table.columns):
        if not table.columns.is_unique:
            raise InputError(f"Two columns of `{name}` have one name.")
        return pd.Series(table.to_dict("records", into=Record), table.index, object)
    return as_cells(given, name)


def as_texts(given: Any, name: str = "texts", fields: Sequence[str] | None = None) -> list[str]:
    """A missing text is empty. A list, of texts or of a chat's turns, gets a line for each.

    `fields` are those that each row must have; any others are left out. By default they are all
    that the rows have.
    """
    items = as_items(given, name)
    records = list(map(as_record, items))
    if fields == ():  # as for a pair's texts, which may be single turns of any speaker
        records = [None if as_log(x) else y for x, y in zip(items, records, strict=True)]
    present = list(dict.fromkeys(key for record in records for key in record or ()))
    if fields is None:
        fields = present
    elif present and not fields:
        raise InputError(
            f"`{name}` must be one column, but has the fields {', '.join(present)}. Pass "
            "table[NAME]."
        )
    elif present and (absent := [each for each in fields if each not in present]):
        raise InputError(f"`{name}` lacks the field {absent[0]!r}. It has {', '.join(present)}.")
    texts = []
    for row, (item, record) in enumerate(zip(items, records, strict=True)):
        try:
            texts.append(_checked(_row(item, record, fields) if fields else _plain(item)))
        except InputError as fault:
            raise InputError(f"{place_at(items, row).capitalize()} of `{name}` {fault}") from None
    return texts


def as_fields(columns: Sequence[pd.Series], fields: Sequence[str]) -> pd.Series | pd.DataFrame:
    """The columns of a file, as the texts of a result that has these `fields`, or none."""
    return pd.concat(columns, axis=1, keys=fields) if fields[1:] else columns[0]


def as_record(item: Any) -> dict[str, Any] | None:
    """A row's fields, by name. Of a `dspy.Example`, those that are marked as inputs, if any are."""
    if hasattr(item, "with_inputs"):
        item = dict((item.inputs() if getattr(item, "_input_keys", None) else item).items())
    elif not isinstance(item, Mapping) or (not isinstance(item, Record) and as_usual_log(item)):
        return None
    record = {field_name(key): value for key, value in item.items()}
    if len(record) < len(item) or "" in record:
        raise InputError(f"Each field needs a name of its own, but these are {list(item)!r:.200}.")
    return record


def fields_in(texts: Sequence[str]) -> list[str]:
    """Empty unless all are rows of the same fields."""
    found = {tuple(field_spans(text)) for text in texts if text}
    return list(found.pop()) if len(found) == 1 else []


def _row(item: Any, record: dict[str, Any] | None, fields: Sequence[str]) -> str:
    if record is None:
        if item is None or (
            isinstance(item, str) and (not item or [*field_spans(item)] == [*fields])
        ):
            return item or ""
        if fields[1:]:
            raise InputError(f"is {item!r:.60}, but a row needs the fields {', '.join(fields)}.")
        record = {fields[0]: item}
    logs = {x: log for x in fields if (log := as_usual_log(record.get(x)))}
    contents = {x: transcript(logs[x]) if x in logs else _content(record.get(x)) for x in fields}
    return joined(contents, list(logs))


def _content(value: Any) -> str:
    """A field may hold anything that a program takes or gives."""
    if hasattr(value, "model_dump") or isinstance(value, Mapping):
        value = to_jsonable_python(value, fallback=str)
    if is_list(value):
        return "\n".join(filter(None, map(_content, value)))
    if isinstance(value, Mapping):
        value = json.dumps(value, ensure_ascii=False) if value else ""
    return _EMBEDDED.sub(r"(\1)", str(as_text(value))).replace("\r\n", "\n").strip()


def _plain(item: Any) -> str:
    parts = [transcript(log)] if (log := as_log(item)) else list(item) if is_list(item) else [item]
    if not all(part is None or isinstance(part, str) for part in parts):
        raise InputError(f"is {item!r:.60}, but texts must be strings, lists of them or chats.")
    return "\n".join(part or "" for part in parts)


def _checked(text: str) -> str:
    if len(text := text.replace("\r\n", "\n").strip()) > LONGEST_TEXT:
        raise InputError(
            f"has {len(text):,} characters, and the limit is {LONGEST_TEXT:,}. Split it, or pass "
            "its start."
        )
    # Half an emoji, left by a cut in UTF-16, cannot be sent to any model.
    return text.encode(errors="replace").decode()


def check_not_images(texts: Sequence[str]) -> None:
    sample = [text for text in texts[:: len(texts) // 200 + 1] if text]
    paths = [text for text in sample if _IMAGE.fullmatch(text)]
    if len(paths) > 0.8 * len(sample):
        raise InputError(
            f"The texts are images or their paths, such as {paths[0]!r:.60}. featopt reads only "
            "text: pass the images' captions, or the words in them."
        )
