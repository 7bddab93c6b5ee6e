"""One label: whether it is missing, and which others are the same."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

Label = bool | int | float | str

MAX_NUMERIC_CLASSES = 10
MIN_PER_CLASS = 5

_WHOLE = re.compile(r"^(-?\d+)\.00?$")


def is_missing(label: Any) -> bool:
    return label is None or (isinstance(label, str) and label.strip().upper() in ("", "#N/A"))


def name_some(labels: Sequence[Label]) -> str:
    more = f" and {len(labels) - 5} more" if len(labels) > 5 else ""
    return ", ".join(map(repr, labels[:5])) + more


@lru_cache(maxsize=4096)
def _key_of(label: str) -> str:
    key = unicodedata.normalize("NFC", " ".join(label.split())).casefold()
    return _WHOLE.sub(r"\1", key)


def label_key(label: Any) -> str:
    """Letter case and spaces do not count, and 1.0 is 1. But 1.10 is not 1.1."""
    return _key_of(str(tidy(label)))


def tidy(label: Any) -> Any:
    # One missing value turns a column of whole numbers into floats.
    return int(label) if isinstance(label, float) and label.is_integer() else label
