"""Features against the attributes that people labelled, in data whose causes are known."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
import pydantic
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import average_precision_score, f1_score

from featopt.errors import InputError, first_problem
from featopt.evaluation.association import correlations
from featopt.features.feature import Feature
from featopt.store.versions import Stored

MIN_CORRELATION = 0.5  # to find an attribute
RELATED = 0.3  # to name it

_MARKS = {"1": 1.0, "true": 1.0, "yes": 1.0, "0": 0.0, "false": 0.0, "no": 0.0, "": np.nan}


class Attribute(pydantic.BaseModel, frozen=True):
    statement: str = pydantic.Field(min_length=1)
    direction: Literal[-1, 0, 1]  # 0 for a decoy, on which the label does not depend


class _Causes(pydantic.BaseModel):
    attributes: dict[str, Attribute] = pydantic.Field(min_length=1)


@dataclass(frozen=True)
class Truth:
    attributes: dict[str, Attribute]
    marks: pd.DataFrame  # 1, 0 or missing, with a row per text and a column per attribute

    @property
    def causes(self) -> list[str]:
        return [name for name, each in self.attributes.items() if each.direction]

    def likeness(self, columns: np.ndarray) -> pd.Series:
        """Each attribute's highest r with one of the columns, where people labelled it."""
        likeness = {}
        for name, marks in self.marks.items():
            known = marks.notna().to_numpy()
            found = correlations(marks.to_numpy()[known, None], columns[known])
            likeness[name] = found.max() if found.size else 0.0
        return pd.Series(likeness)

    @property
    def statements(self) -> list[Feature]:
        return [
            Feature(name=f"attribute_{number}", description=each.statement)
            for number, each in enumerate(self.attributes.values())
        ]


class Reading(pydantic.BaseModel, frozen=True):
    """A reader that was given one attribute's own statement."""

    f1: float
    average_precision: float
    prevalence: float  # by people
    claimed: float  # by the reader
    correlation: float | None = None  # from format 3 on


class Recovery(pydantic.BaseModel, frozen=True):
    """A list of features, matched one to one with the attributes."""

    n_causes: int
    causes: dict[str, tuple[str, float]]  # those found, with their feature and its correlation
    decoys: dict[str, tuple[str, float]]
    unmatched: list[str]
    # From format 3 on.
    closest: dict[str, float] = {}  # each cause's highest correlation with a feature
    named: list[str] = []  # the causes that are some feature's best match
    unrelated: list[str] = []  # the features that name no attribute

    @property
    def n_features(self) -> int:
        return len(self.causes) + len(self.decoys) + len(self.unmatched)


def read_attributes(path: Path) -> dict[str, Attribute]:
    return read_causes(path, _Causes).attributes


def read_causes(path: Path, model: type[Stored]) -> Stored:
    try:
        return model.model_validate_json(path.read_text("utf-8-sig"))
    except pydantic.ValidationError as error:
        raise InputError(f"{path}: {first_problem(error)}") from None
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot read {path}: {error}") from None


def parse_marks(name: str, cells: pd.Series) -> np.ndarray:
    words = cells.str.strip().str.casefold().str.replace(r"[.,]0+$", "", regex=True)
    if len(wrong := cells[~words.isin(_MARKS)]):
        raise InputError(
            f"The attribute {name} is {wrong.iloc[0]!r:.40} on line {wrong.index[0]}. Write 1 or "
            "0, or leave it empty."
        )
    return words.map(_MARKS).to_numpy(dtype=float)


def readings(truth: Truth, raw: pd.DataFrame, values: pd.DataFrame) -> dict[str, Reading]:
    """The tables have a column per statement. A value that was not read counts as a no."""
    found = {}
    for name, feature in zip(truth.attributes, truth.statements, strict=True):
        known = truth.marks[name].notna().to_numpy()
        marks, scores, said = (
            column.fillna(0).to_numpy()[known]
            for column in (truth.marks[name], raw[feature.name], values[feature.name])
        )
        if marks.any():
            found[name] = Reading(
                f1=f1_score(marks, said),
                average_precision=average_precision_score(marks, scores),
                prevalence=marks.mean(),
                claimed=said.mean(),
                correlation=correlations(marks[:, None], said[:, None]).item(),
            )
    return found


def recovery(truth: Truth, features: list[Feature], values: pd.DataFrame) -> Recovery:
    """As many causes as can be matched, then as many decoys, and then the closest pairs."""
    names, likeness = list(truth.attributes), np.zeros((len(truth.attributes), len(features)))
    for column, feature in enumerate(features):
        likeness[:, column] = truth.likeness(values[feature.columns].to_numpy())
    is_cause = np.array([bool(each.direction) for each in truth.attributes.values()])
    step = len(features) + 1
    worth = (step ** (1 + is_cause[:, None]) * 2 + likeness) * (likeness >= MIN_CORRELATION)
    matched = {
        names[row]: (features[column].name, float(likeness[row, column]))
        for row, column in zip(*linear_sum_assignment(worth, maximize=True), strict=True)
        if worth[row, column]
    }
    used = {name for name, _ in matched.values()}
    is_related = likeness.max(axis=0) >= RELATED
    best_matches = {names[row] for row in likeness.argmax(axis=0)[is_related]}
    return Recovery(
        n_causes=is_cause.sum(),
        causes={x: y for x, y in matched.items() if truth.attributes[x].direction},
        decoys={x: y for x, y in matched.items() if not truth.attributes[x].direction},
        unmatched=[each.name for each in features if each.name not in used],
        closest={x: likeness[names.index(x)].max(initial=0) for x in truth.causes},
        named=[name for name in truth.causes if name in best_matches],
        unrelated=[x.name for x, y in zip(features, is_related, strict=True) if not y],
    )
