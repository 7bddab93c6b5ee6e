"""A file of labelled rows, as the arguments of `optimize`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from featopt.data.chats import is_list
from featopt.errors import InputError
from featopt.tables.headers import column_named
from featopt.tables.table import read_table
from featopt.targets.classes import Classes
from featopt.targets.parsing import parse_holdout_labels, parse_labels
from featopt.targets.preference import Preference
from featopt.targets.tags import Tags


@dataclass(frozen=True)
class Layout:
    """Which column is which."""

    texts: list[str]  # two for a preference
    label: str
    others: dict[str, str | None]  # by argument
    controls: list[str]
    dialect: dict[str, Any]

    def read(
        self, path: Path, kind: str | None, is_ordered: bool
    ) -> tuple[dict[str, Any], str | None]:
        """The arguments, and the kind of label if it was given or the file shows it."""
        if len(self.texts) == 2 and kind not in (None, Preference.kind):
            raise InputError(f"--versus makes a preference, so --kind cannot be {kind}.")
        if len(self.texts) == 1 and kind == Preference.kind:
            raise InputError("A preference needs a second column of texts. Name it with --versus.")
        rows, has_lists = self._rows(path)
        kind = Preference.kind if self.texts[1:] else kind or (Tags.kind if has_lists else None)
        if rows["labels"] is not None and kind != Tags.kind:
            are_names = kind == Preference.kind or (is_ordered and not kind)
            rows["labels"] = parse_labels(rows["labels"], Classes.kind if are_names else kind)
        return rows, kind

    def read_holdout(self, path: Path, training_labels: Any, kind: str | None) -> dict[str, Any]:
        rows, _ = self._rows(path)
        if training_labels is not None and kind != Tags.kind:
            rows["labels"] = parse_holdout_labels(rows["labels"], training_labels)
        return rows

    def _rows(self, path: Path) -> tuple[dict[str, Any], bool]:
        is_labelled = len(self.texts) == 1 or self.label.lower() != "none"
        named = {x: y for x, y in self.others.items() if y} | (
            {"labels": self.label} if is_labelled else {}
        )
        wanted = [
            *self.texts,
            *[self.label] * is_labelled,
            *filter(None, self.others.values()),
            *self.controls,
        ]
        table, columns = read_table(path, wanted, **self.dialect)
        cells = dict(zip(wanted, columns, strict=True))
        texts = [cells[name] for name in self.texts]
        rows = {"texts": list(zip(*texts, strict=True)) if texts[1:] else texts[0], "labels": None}
        rows |= {argument: cells[name] for argument, name in named.items()}
        if self.controls:
            rows["controls"] = {name: cells[name] for name in self.controls}
        return rows, is_labelled and any(map(is_list, column_named(path, table, self.label)))
