"""A grid's data sets, as the rows that every one of their cells gets."""

import importlib.util
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pydantic

from featopt.bench.sets.folder import CAUSES, TEST, TRAIN, about_set, data_folder, ensure_built
from featopt.bench.truth import Truth, parse_marks, read_attributes
from featopt.data.columns import class_names
from featopt.data.dataset import Dataset, check_learnable
from featopt.data.holdout import DEFAULT_HOLDOUT_SHARE, apart_from, check_holdout, split_off_holdout
from featopt.data.intake import training_data
from featopt.data.splits import sample
from featopt.data.task import describe_task
from featopt.errors import InputError
from featopt.store.cache import digest
from featopt.tables.table import read_table
from featopt.targets.parsing import parse_labels

_SEED = 0  # not the cell's, so that a spread is the method's own


class DataEntry(pydantic.BaseModel, frozen=True, extra="forbid"):
    task: str = ""
    set: str | None = None  # a public one, which fills in the files and what its task leaves open
    hub: str | None = None
    hub_options: dict[str, Any] = {}
    train: str = "train"  # a file or, on the hub, a split
    test: str | None = None
    text: str = "text"
    label: str = "label"
    groups: str | None = None
    kind: str | None = None
    causes: str | None = None  # a JSON file of the attributes that people labelled
    label_descriptions: dict[str, str] = {}
    encoding: str = "utf-8"
    sheet: str | None = None

    @pydantic.model_validator(mode="after")
    def _check_source(self) -> Self:
        if not (self.task or self.set):
            raise ValueError("it needs a `task`")
        if self.set and (other := self.model_fields_set & {"hub", "train", "test", "causes"}):
            raise ValueError(f"a `set` brings its own files, so leave `{min(other)}` out")
        return self

    def as_files(self, data: Path | None) -> "DataEntry":
        """A set is built in `data`, or in the cache, unless it is there."""
        if self.set is None:
            return self
        about = about_set(self.set, folder := data_folder(data).absolute())
        own = ensure_built(self.set, folder)
        known = about.model_dump(include={"task", "kind", "label_descriptions"}, exclude_none=True)
        files = {"train": TRAIN, "test": TEST} | ({"causes": CAUSES} if about.attributes else {})
        known |= {key: str(own / name) for key, name in files.items()}
        if not (self.task or about.task):
            raise InputError(f"{own / CAUSES} needs a `task`.")
        return DataEntry(**known | self.model_dump(exclude_unset=True, exclude={"set"}))


@dataclass(frozen=True)
class Task:
    question: str
    meanings: dict[Any, str]  # of the labels
    train: Dataset
    test: Dataset
    notes: list[str]
    truth: Truth | None = None  # of the test rows
    training_truth: Truth | None = None

    @property
    def described(self) -> str:
        return describe_task(self.question, self.train, self.meanings)

    @property
    def outputs_of_no_feature(self) -> np.ndarray:
        """For the test rows: what a linear model gives for no evidence, the training rows' mean."""
        usual = self.train.target.ideal_outputs(self.train.targets).mean(axis=0)
        return np.array([usual] * len(self.test))

    @property
    def fingerprint(self) -> str:
        rows = [
            (x.texts, x.targets.tolist(), x.group_ids.tolist()) for x in (self.train, self.test)
        ]
        return digest(self.described, rows)


def load_task(
    entry: DataEntry, folder: Path, train_rows: int | None, test_rows: int | None, balanced: bool
) -> Task:
    """`folder` is where the names of files start from."""
    notes: list[str] = []
    texts, labels, groups = read_columns(entry, entry.train, folder)
    if entry.kind in ("multilabel", "preference"):
        raise InputError(f"A grid takes one text and one label a row, so no kind {entry.kind!r}.")
    data = training_data(texts, labels, groups, entry.kind, notes, exact_only=True)
    wanted = read_columns(entry, entry.test, folder) if entry.test else DEFAULT_HOLDOUT_SHARE
    train, test = train_and_test(data, check_holdout(wanted, data, groups, notes), notes)
    train = sample(train, train_rows, _SEED, balanced)
    check_learnable(train)
    if data.target.rarer_than(1, train.targets):
        raise InputError("A class has no training row. Raise `train_rows`, or drop rare classes.")
    meanings = entry.label_descriptions or class_names(labels, data.target.classes)
    describe_task(entry.task, train, meanings)
    test = sample(test, test_rows, _SEED, balanced)
    for name, part in (("training", train), ("test", test)):
        sizes = part.target.counts(part.targets)
        spread = f", {sizes.min():,} to {sizes.max():,} a class" if len(sizes) else ""
        notes.append(f"{len(part):,} {name} rows{spread}.")
    return Task(entry.task, meanings, train, test, notes, truth_of(entry, entry.test, test, folder))


def train_and_test(data: Dataset, held: Any, notes: list[str]) -> tuple[Dataset, Dataset]:
    """`held` is the test rows, or their share of the `data`."""
    if isinstance(held, Dataset):
        data, held = apart_from(held, data, notes)
    side, test = split_off_holdout(data, held, len(data), _SEED, notes)
    assert test is not None
    return side.data, test


def truth_of(entry: DataEntry, file: str | None, rows: Dataset, folder: Path) -> Truth | None:
    """`file` is where the rows are from, if that is not the training file."""
    if entry.causes is None:
        return None
    if entry.hub:
        raise InputError("`causes` needs the data as files.")
    attributes = read_attributes(folder / Path(entry.causes).expanduser())
    path = folder / Path(file or entry.train).expanduser()
    columns = read_table(path, list(attributes), entry.encoding, entry.sheet)[1]
    marks = {x: parse_marks(x, y)[rows.rows] for x, y in zip(attributes, columns, strict=True)}
    return Truth(attributes, pd.DataFrame(marks))


def read_columns(entry: DataEntry, part: str, folder: Path) -> tuple[Any, Any, Any]:
    """Texts, labels, and groups or None."""
    names = [entry.text, entry.label, *filter(None, [entry.groups])]
    if entry.hub:
        texts, labels, *groups = _from_hub(entry, part, names)
    else:
        path = folder / Path(part).expanduser()
        texts, cells, *groups = read_table(path, names, entry.encoding, entry.sheet)[1]
        labels = parse_labels(cells)
    return texts, labels, groups[0] if groups else None


def _from_hub(entry: DataEntry, split: str, names: list[str]) -> list[Any]:
    if not importlib.util.find_spec("datasets"):
        raise InputError("A data set from the hub needs featopt's `hub` extra.")
    import datasets

    try:
        table = datasets.load_dataset(entry.hub, split=split, **entry.hub_options)
    except Exception as error:  # the library has no root for its errors
        raise InputError(f"Cannot load {entry.hub}: {error}") from error
    if absent := [name for name in names if name not in table.column_names]:
        has = ", ".join(table.column_names)
        raise InputError(f"{entry.hub} has no column {absent[0]!r}; it has {has}.")
    return [table[name] for name in names]
