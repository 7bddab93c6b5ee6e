"""A file of labelled rows, as the arguments of `optimize`."""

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

    texts: list[str]  # two for a preference
    labels: list[str]  # several if each answer has a column
    others: dict[str, str | None]  # by argument
    controls: list[str]
    dialect: dict[str, Any]

    def kind(self, given: str | None) -> str | None:
        if len(self.texts) == 2 and given not in (None, Preference.kind):
            raise InputError(f"--versus makes a preference, so --kind cannot be {given}.")
        if len(self.texts) == 1 and given == Preference.kind:
            raise InputError("A preference needs a second column of texts. Name it with --versus.")
        return Preference.kind if self.texts[1:] else given

    def read(self, path: Path) -> dict[str, Any]:
        labels = [x for x in self.labels if len(self.texts) == 1 or x.lower() != "none"]
        named = {"texts": self.texts, "labels": labels}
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
