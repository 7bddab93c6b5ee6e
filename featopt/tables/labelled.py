"""A file's columns, as the arguments of `optimize` or `measure`."""

from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

import pandas as pd

from featopt.errors import InputError
from featopt.tables.headers import holds_one_answer
from featopt.tables.table import read_table
from featopt.targets.preference import Preference


@dataclass(frozen=True)
class Layout:
    """Which column is which."""

    texts: list[str]  # several are the fields of a row
    labels: list[str]  # several if each answer has a column
    others: dict[str, str | None]  # by argument
    controls: list[str]
    dialect: dict[str, Any]
    versus: str | None = None  # the second text of a preference

    def kind(self, given: str | None) -> str | None:
        if self.versus and given not in (None, Preference.kind):
            raise InputError(f"--versus makes a preference, so --kind cannot be {given}.")
        if self.versus and self.texts[1:]:
            raise InputError("--versus compares two texts, so give --text only once.")
        if not self.versus and given == Preference.kind:
            raise InputError("A preference needs a second column of texts. Name it with --versus.")
        return Preference.kind if self.versus else given

    def read(self, path: Path) -> dict[str, Any]:
        labels = [x for x in self.labels if not self.versus or x.lower() != "none"]
        named = {"texts": [*self.texts, *filter(None, [self.versus])], "labels": labels}
        named |= {argument: [name] for argument, name in self.others.items() if name}
        wanted = [x for names in (*named.values(), self.controls) for x in names]
        table, columns = read_table(path, wanted, **self.dialect)
        cells = dict(zip(wanted, columns, strict=True))
        found = {argument: [cells[x] for x in names] for argument, names in named.items()}
        if len(labels) == 1 and (first := cells[labels[0]]).name and holds_one_answer(first):
            # A survey names only the first of a question's columns.
            after = (x for _, x in table.iloc[:, list(table).index(first.name) + 1 :].items())
            found["labels"] += takewhile(lambda x: not x.name and holds_one_answer(x), after)
        rows = {x: pd.concat(y, axis=1) if y[1:] else next(iter(y), None) for x, y in found.items()}
        return rows | ({"controls": {x: cells[x] for x in self.controls}} if self.controls else {})


def read_texts(
    path: Path, texts: list[str], others: list[str | None], dialect: dict[str, Any]
) -> tuple[Any, list[pd.Series | None]]:
    """The texts, which have fields if they are several columns, and each other named column."""
    columns = read_table(path, [*texts, *filter(None, others)], **dialect)[1]
    own, rest = columns[: len(texts)], iter(columns[len(texts) :])
    return pd.concat(own, axis=1) if own[1:] else own[0], [
        next(rest) if x else None for x in others
    ]
