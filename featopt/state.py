"""All that a result holds, and how that is stored, pickled and applied to new texts."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from featopt.cost import Cost
from featopt.engines.connect import ModelSource
from featopt.errors import InputError
from featopt.evaluation.metrics import Metric
from featopt.features.encoding import all_columns
from featopt.features.feature import Feature
from featopt.hybrid import Hybrid
from featopt.readers.base import check_readable
from featopt.readers.choose import OpenReader, reopen_reader
from featopt.readers.code_values import CodeValues
from featopt.readers.value_source import ValueSource
from featopt.search.base import Method
from featopt.store.rows import Rows
from featopt.store.run_folder import FORMAT_VERSION, RunRecord, load_run, save_run
from featopt.store.versions import parse_versioned


@dataclass
class Live:
    """What no file keeps: the user's own objects. A result shares it with those made from it."""

    settings: Method | None = None  # with each role's model
    metric: Metric | None = None
    verbose: bool = True
    looks: int = 0  # at the holdout, by any of those results


@dataclass(frozen=True)
class State:
    record: RunRecord
    values: pd.DataFrame  # on the final model's rows, by position in the input
    rows: Rows | None
    reader: OpenReader
    hybrid: Hybrid | None
    live: Live

    @property
    def features(self) -> list[Feature]:
        return self.record.discovery.features

    def values_on(self, rows: Rows) -> pd.DataFrame:
        """`values` in the order of `rows.fit`."""
        return self.values.loc[rows.fit.rows].reset_index(drop=True)

    def source_for(self, features: Sequence[Feature], cost: Cost) -> ValueSource | CodeValues:
        """No model is opened for code alone."""
        if all(feature.code for feature in features):
            return CodeValues()
        check_readable(reader := self.reader(), features)
        return ValueSource(reader, cost)

    def read(self, texts: list[str]) -> tuple[pd.DataFrame, list[str]]:
        """The values of new texts, and what went wrong in reading them."""
        features, tables = self.features, []
        source = self.source_for(features, Cost())
        is_joint = isinstance(source, ValueSource) and source.reader.joint
        for group in (is_joint and self.record.read_together) or [features]:
            wanted = all_columns([each for each in group if each in features])
            tables.append(source.table(texts, group)[wanted])
        return pd.concat(tables, axis=1)[all_columns(features)], source.problems(features)

    def save(self, folder: Path, with_rows: bool) -> None:
        weights = self.hybrid.weights if self.hybrid else None
        save_run(folder, self.record, self.values, weights, self.rows if with_rows else None)

    def as_json(self) -> dict[str, Any]:
        """Enough to transform and predict: no rows, weights or keys."""
        record, values = self.record, self.values
        if record.hybrid and record.hybrid.is_trained:
            record = record.model_copy(update={"hybrid": None})
        return {
            "record": json.loads(record.model_dump_json()),
            "positions": values.index.tolist(),
            "values": values.astype(object).where(values.notna(), None).to_numpy().tolist(),
        }


def state_from_json(stored: dict[str, Any], reader: "ModelSource | None" = None) -> State:
    record = parse_versioned(stored["record"], RunRecord, FORMAT_VERSION, "The stored result")
    columns = all_columns(record.discovery.features)
    values = pd.DataFrame(np.array(stored["values"], dtype=float), stored["positions"], columns)
    return _opened(record, values, None, None, reader)


def state_from_folder(folder: Path, reader: "ModelSource | None") -> State:
    return _opened(*load_run(folder), reader)


def _opened(
    record: RunRecord,
    values: pd.DataFrame,
    weights: bytes | None,
    rows: Rows | None,
    reader: "ModelSource | None",
) -> State:
    if rows and not np.array_equal(np.sort(rows.fit.rows), values.index):
        raise InputError("The result is damaged: its rows and its values are of different runs.")
    opened = None if reader is None else reopen_reader(record.reader, reader)
    hybrid = Hybrid(record.hybrid, weights) if record.hybrid else None
    return State(record, values, rows, OpenReader(record.reader, opened), hybrid, Live())
