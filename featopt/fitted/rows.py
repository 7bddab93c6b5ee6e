"""The rows that a result keeps, for its report and for edits, and their table on disk."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from featopt.data.copies import first_alike
from featopt.data.covariates import COPY, IS_SCORED, IS_SEARCHED, SHARE_WEIGHT, SOURCE, WEIGHT
from featopt.data.dataset import Dataset
from featopt.data.sampling import in_class_shares, weighted
from featopt.evaluation.analysis import ReadRows
from featopt.targets.base import Target

_PARTS = ("propose", "select", "fit", "unlabelled", "holdout")
_UNSCORED = "unscored"  # held-out rows that give only rates
_VALUE, _BASELINE, _COVARIATE = "value:", "baseline:", "covariate:"


@dataclass(frozen=True)
class Rows:
    propose: Dataset
    select: Dataset
    fit: Dataset
    holdout: Dataset | None
    holdout_raw: pd.DataFrame = field(default_factory=pd.DataFrame)  # the reader's scores
    baselines: dict[str, np.ndarray] = field(default_factory=dict)  # their holdout outputs
    unlabelled: Dataset | None = None  # a sample of the rows with no label
    unlabelled_raw: pd.DataFrame = field(default_factory=pd.DataFrame)

    @property
    def searched(self) -> Dataset:
        """The fitted rows that a search may see."""
        return self.fit.where(self.fit.flags(IS_SEARCHED, default=True))

    @property
    def is_scored(self) -> np.ndarray:
        """A mask of the holdout's rows."""
        assert self.holdout is not None
        return self.holdout.flags(IS_SCORED)

    def weighted_fit(self, class_shares: list[float]) -> Dataset:
        return in_class_shares(weighted(self.fit), class_shares)

    def all_read(self, class_shares: list[float], fit: np.ndarray, held: np.ndarray) -> ReadRows:
        """The fitted rows and then the holdout, with these values, weighted to stand for all."""
        if (holdout := self.holdout) is None:
            return ReadRows(self.weighted_fit(class_shares), fit)
        if SHARE_WEIGHT not in self.fit.covariates:
            return ReadRows(weighted(holdout), held)
        # A user's own holdout numbers its rows, groups and copies from 0 again.
        first = 2 * (max(self.fit.rows.max(), self.fit.group_ids.max()) + 1)
        copies = holdout.covariates.get(COPY, holdout.group_ids) - holdout.rows.max() - 1
        apart = replace(holdout, rows=holdout.rows + first, group_ids=holdout.group_ids + first)
        unscored = self.fit.having({IS_SCORED: np.zeros(len(self.fit), bool)})
        both = unscored.joined(apart.having({COPY: copies}))
        return ReadRows(weighted(both, SHARE_WEIGHT), np.vstack([fit, held]))

    def with_unlabelled(self, read: ReadRows, values: np.ndarray) -> ReadRows:
        """Those rows and then the unlabelled ones, which have these values. Only for shares."""
        assert self.unlabelled is not None
        data, more = read.data, self.unlabelled
        first = max(data.rows.max(), data.group_ids.max()) + 1
        own = {
            WEIGHT: more.covariates[SHARE_WEIGHT] * data.covariates[WEIGHT].sum(),
            COPY: first_alike(more.texts) + data.covariates.get(COPY, data.rows).max() + 1,
        }
        more = replace(more, rows=more.rows + first, group_ids=more.group_ids + first)
        if SOURCE in data.covariates:
            own[SOURCE] = more.group_ids
        return read.joined(ReadRows(more.having(own), values))

    def read_again(self, read: Callable[[list[str], pd.DataFrame], pd.DataFrame]) -> "Rows":
        """`read` gives a part's new scores, from its texts and its scores so far."""
        parts = {"holdout_raw": self.holdout, "unlabelled_raw": self.unlabelled}
        changed: Any = {x: read(y.texts, getattr(self, x)) for x, y in parts.items() if y}
        return replace(self, **changed)

    def cut_to(self, fit: Dataset, holdout: Dataset | None) -> "Rows":
        """The rows that a budget let be read: a random part of the holdout, and the first fitted
        rows. Those are the search's own draw, so they then count in no share."""
        if len(fit) < len(self.fit):
            fit = fit.without(SHARE_WEIGHT)
        if holdout and self.holdout:
            more = holdout.covariates[SHARE_WEIGHT] * len(self.holdout) / len(holdout)
            holdout = holdout.having({SHARE_WEIGHT: more})
        return replace(self, fit=fit, holdout=holdout)

    def counts(self) -> dict[str, int]:
        counts = {part: len(getattr(self, part) or ()) for part in _PARTS}
        is_whole = self.holdout is None or SHARE_WEIGHT in self.fit.covariates
        return counts | {
            "searched": len(np.union1d(self.propose.rows, self.fit.rows)),
            "scored": int(self.is_scored.sum()) if self.holdout else 0,
            "shares": counts["holdout"] + counts["fit"] * is_whole + counts["unlabelled"],
        }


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
    if rows.unlabelled is not None:
        tables["unlabelled"] = tables["unlabelled"].join(rows.unlabelled_raw.add_prefix(_VALUE))
    parts = [x.assign(part=part) for part, x in tables.items()]
    if rows.holdout is not None:
        parts[-1].loc[~rows.is_scored, "part"] = _UNSCORED
    return pd.concat(parts, ignore_index=True)


def from_table(table: pd.DataFrame, target: Target) -> Rows:
    table = table.replace({"part": {_UNSCORED: "holdout"}})

    def dataset(part: str) -> Dataset:
        own = table[table["part"] == part]
        targets, group_ids, places = (_as_array(own[name]) for name in ("target", "unit", "row"))
        names = table.columns[table.columns.str.startswith(_COVARIATE) & own.notna().any()]
        covariates = {name.removeprefix(_COVARIATE): _as_array(own[name]) for name in names}
        return Dataset(own["text"].tolist(), targets, target, group_ids, places, covariates)

    def held_columns(prefix: str, part: str = "holdout") -> pd.DataFrame:
        own = table.loc[table["part"] == part, table.columns.str.startswith(prefix)]
        return own.rename(columns=lambda name: name.removeprefix(prefix)).reset_index(drop=True)

    propose, select, fit, unlabelled, holdout = map(dataset, _PARTS)
    baselines = {
        name: np.stack(outputs).reshape(target.ideal_outputs(holdout.targets).shape)
        for name, outputs in held_columns(_BASELINE).items()
    }
    rows = Rows(propose, select, fit, holdout or None, held_columns(_VALUE), baselines)
    if unlabelled:
        return replace(
            rows, unlabelled=unlabelled, unlabelled_raw=held_columns(_VALUE, "unlabelled")
        )
    return rows


def _as_column(array: np.ndarray) -> np.ndarray | list[list[float]]:
    return array.tolist() if array.ndim > 1 else array


def _as_array(column: pd.Series) -> np.ndarray:
    is_table = len(column) and isinstance(column.iloc[0], np.ndarray)
    return np.stack(column.tolist()) if is_table else column.to_numpy()
