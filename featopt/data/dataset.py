"""Checked, labelled rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from featopt.data.columns import as_list
from featopt.data.covariates import CONTROLS, WEIGHT, Covariates
from featopt.data.pairs import less_partner
from featopt.errors import InputError
from featopt.targets.base import Target
from featopt.targets.labels import Label, is_missing, label_key

MIN_GROUPS = 20
# Thai, Lao, Japanese and Chinese put no spaces between words, so each letter counts as one.
UNSPACED_LETTERS = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"


@dataclass(frozen=True)
class Dataset:
    texts: list[str]
    targets: np.ndarray  # the labels, as `target` encodes them
    target: Target
    group_ids: np.ndarray  # copies of a text, and rows of a group, share a number and never part
    rows: np.ndarray  # positions in the user's input; for a pair, twice that, plus the text's side
    covariates: Covariates = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.texts)

    @property
    def labels(self) -> list[Label]:
        return self.target.for_prompts(self.targets)

    @property
    def examples(self) -> list[tuple[str, Label]]:
        return list(zip(self.texts, self.labels, strict=True))

    @property
    def class_shares(self) -> list[float]:
        if not self.target.classes:
            return []
        return np.average(self.target.ideal_outputs(self.targets), 0, self.weights).tolist()

    @property
    def weights(self) -> np.ndarray | None:
        """The user's, with a mean of 1."""
        weights = self.covariates.get(WEIGHT)
        return None if weights is None else weights / weights.mean()

    @property
    def controls(self) -> np.ndarray:
        return self.covariates.get(CONTROLS, np.zeros((len(self), 0)))

    @property
    def pair_ids(self) -> np.ndarray | None:
        return self.rows // 2 if self.target.is_paired else None

    @property
    def strata(self) -> np.ndarray:
        return self.target.strata(self.targets)

    def inputs(self, values: Any) -> Any:
        """What a model takes of these rows' values: for a pair, the difference of its two texts."""
        return values if self.pair_ids is None else less_partner(self.pair_ids) @ values

    def flags(self, covariate: str, default: bool = False) -> np.ndarray:
        return self.covariates.get(covariate, np.full(len(self), default)).astype(bool)

    def having(self, covariates: Covariates) -> "Dataset":
        return replace(self, covariates={**self.covariates, **covariates})

    def where(self, mask: np.ndarray) -> "Dataset":
        return self.take(np.flatnonzero(mask))

    def take(self, chosen: Sequence[int] | np.ndarray) -> "Dataset":
        at = np.asarray(chosen, dtype=int)
        texts = [self.texts[index] for index in at]
        more = {name: column[at] for name, column in self.covariates.items()}
        return Dataset(
            texts, self.targets[at], self.target, self.group_ids[at], self.rows[at], more
        )

    def take_whole(self, chosen: Sequence[int] | np.ndarray) -> "Dataset":
        """Without a text whose partner is not chosen."""
        part = self.take(chosen)
        if part.pair_ids is None:
            return part
        return part.take(np.flatnonzero(pd.Series(part.pair_ids).duplicated(keep=False)))

    def shuffled(self, seed: int) -> "Dataset":
        rows = np.arange(len(self)).reshape(-1, 1 + self.target.is_paired)
        return self.take(np.random.default_rng(seed).permutation(rows).ravel())

    def joined(self, more: "Dataset") -> "Dataset":
        """With the covariates that both have."""
        shared = (name for name in self.covariates if name in more.covariates)
        return Dataset(
            self.texts + more.texts,
            np.concatenate([self.targets, more.targets]),
            self.target,
            np.concatenate([self.group_ids, more.group_ids]),
            np.concatenate([self.rows, more.rows]),
            {x: np.concatenate([self.covariates[x], more.covariates[x]]) for x in shared},
        )

    def without(self, covariate: str) -> "Dataset":
        return replace(
            self, covariates={x: y for x, y in self.covariates.items() if x != covariate}
        )


def check_learnable(data: Dataset) -> None:
    if (data.targets == data.targets[0]).all():
        raise InputError(
            f"Every row has the label {data.labels[0]!r}. Features tell labels apart, so at "
            "least two classes or different scores are needed."
        )
    count = len(set(data.group_ids))
    if not data.target.is_paired:  # each row of a stock answer is a group of its own
        count = min(count, len(set(map(text_key, data.texts))))
    if count < MIN_GROUPS:
        raise InputError(
            f"At least {MIN_GROUPS} different texts (or groups) are needed, but got {count}."
        )
    data.target.check_learnable(data.targets)


def rows_by_group(group_ids: np.ndarray) -> list[np.ndarray]:
    order = np.argsort(group_ids, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(group_ids[order])) + 1)


def text_key(text: str) -> str:
    """Texts with one key are repeats of each other."""
    return " ".join(text.split()).casefold()


def group_keys(groups: Any) -> set[str]:
    return {label_key(group) for group in as_list(groups, "groups") if not is_missing(group)}
