"""Rows of two texts. A pair becomes two neighbouring rows, so that each text is read alone."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, diags_array, eye_array

from featopt.data.chats import role_of, with_both_ends
from featopt.data.columns import as_rows, index_of
from featopt.data.texts import as_texts
from featopt.errors import InputError
from featopt.targets.cells import is_list


def is_pair(row: Any) -> bool:
    """Two turns are a chat, unless they have one speaker."""
    return is_list(row) and len(row) == 2 and len(set(map(role_of, row)) - {None}) < 2


def are_pairs(rows: Sequence[Any]) -> bool:
    return any(map(is_pair, rows)) and all(row is None or is_pair(row) for row in rows)


def as_pairs(table: Any, name: str = "texts") -> list[str]:
    """The first text of each pair, and then its second."""
    rows = [(None, None) if row is None else row for row in as_rows(table, name)]
    for number, row in enumerate(rows):
        if not is_pair(row):
            raise InputError(
                f"A preference needs two texts a row, but row {number} of `{name}` is {row!r:.60}."
            )
    sides = pd.DataFrame(map(list, rows), index_of(table, len(rows)), [0, 1], dtype=object)
    pairs = map(with_both_ends, *(as_texts(sides[at], name, ()) for at in (0, 1)))
    return [text for pair in pairs for text in pair]


def less_partner(pair_ids: np.ndarray) -> csr_array:
    """A matrix that takes from each row its partner's. A row without one becomes 0."""
    _, ids, sizes = np.unique(pair_ids, return_inverse=True, return_counts=True)
    members = csr_array((np.ones(len(ids)), (np.arange(len(ids)), ids)))
    return csr_array(2 * (eye_array(len(ids)) - members @ diags_array(1 / sizes) @ members.T))
