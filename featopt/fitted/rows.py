"""The rows that a result keeps, for its report and for edits, and their table on disk."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from featopt.data.dataset import Dataset
from featopt.targets.base import Target

_PARTS = ("propose", "select", "fit", "holdout")
_VALUE, _BASELINE, _COVARIATE = "value:", "baseline:", "covariate:"


@dataclass(frozen=True)
class Rows:
    propose: Dataset
    select: Dataset
    fit: Dataset
    holdout: Dataset | None
    holdout_raw: pd.DataFrame = field(default_factory=pd.DataFrame)  # the reader's scores
    baselines: dict[str, np.ndarray] = field(default_factory=dict)  # their holdout outputs


def to_table(rows: Rows) -> pd.DataFrame:
    tables = {
        part: pd.DataFrame(
            {
                "text": data.texts,
                "target": _as_column(data.targets),
                "unit": data.group_ids,
                "row": data.rows,
                **{_COVARIATE + name: _as_column(x) for name, x in data.covariates.items()},
            }
        )
        for part in _PARTS
        if (data := getattr(rows, part)) is not None
    }
    if rows.holdout is not None:
        outputs = {
            f"{_BASELINE}{name}": each.reshape(len(each), -1).tolist()
            for name, each in rows.baselines.items()
        }
        held = tables["holdout"].join(rows.holdout_raw.add_prefix(_VALUE))
        tables["holdout"] = held.assign(**outputs)
    return pd.concat([x.assign(part=part) for part, x in tables.items()], ignore_index=True)


def from_table(table: pd.DataFrame, target: Target) -> Rows:
    def dataset(part: str) -> Dataset:
        own = table[table["part"] == part]
        targets, group_ids, places = (_as_array(own[name]) for name in ("target", "unit", "row"))
        names = table.columns[table.columns.str.startswith(_COVARIATE)]
        covariates = {name.removeprefix(_COVARIATE): _as_array(own[name]) for name in names}
        return Dataset(own["text"].tolist(), targets, target, group_ids, places, covariates)

    def held_columns(prefix: str) -> pd.DataFrame:
        own = table.loc[table["part"] == "holdout", table.columns.str.startswith(prefix)]
        return own.rename(columns=lambda name: name.removeprefix(prefix)).reset_index(drop=True)

    propose, select, fit, holdout = map(dataset, _PARTS)
    baselines = {
        name: np.stack(outputs).reshape(target.ideal_outputs(holdout.targets).shape)
        for name, outputs in held_columns(_BASELINE).items()
    }
    return Rows(propose, select, fit, holdout or None, held_columns(_VALUE), baselines)


def _as_column(array: np.ndarray) -> np.ndarray | list[list[float]]:
    return array.tolist() if array.ndim > 1 else array


def _as_array(column: pd.Series) -> np.ndarray:
    is_table = len(column) and isinstance(column.iloc[0], np.ndarray)
    return np.stack(column.tolist()) if is_table else column.to_numpy()
