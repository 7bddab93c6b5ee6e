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

MIN_CORRELATION = 0.5

_MARKS = {"1": 1.0, "true": 1.0, "yes": 1.0, "0": 0.0, "false": 0.0, "no": 0.0, "": np.nan}


class Attribute(pydantic.BaseModel, frozen=True):
    statement: str = pydantic.Field(min_length=1)
    direction: Literal[-1, 0, 1]  # 0 for a decoy, on which the label does not depend


class _Causes(pydantic.BaseModel):
    attributes: dict[str, Attribute] = pydantic.Field(min_length=1)


@dataclass(frozen=True)
class Truth:
    attributes: dict[str, Attribute]
    marks: pd.DataFrame  # 1, 0 or missing, with a row per test row and a column per attribute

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


class Recovery(pydantic.BaseModel, frozen=True):
    """A list of features, matched one to one with the attributes."""

    n_causes: int
    causes: dict[str, tuple[str, float]]  # those found, with their feature and its correlation
    decoys: dict[str, tuple[str, float]]
    unmatched: list[str]


def read_attributes(path: Path) -> dict[str, Attribute]:
    try:
        return _Causes.model_validate_json(path.read_text("utf-8-sig")).attributes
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
            )
    return found


def recovery(truth: Truth, features: list[Feature], values: pd.DataFrame) -> Recovery:
    """As many causes as can be matched, then as many decoys, and then the closest pairs."""
    names, likeness = list(truth.attributes), np.zeros((len(truth.attributes), len(features)))
    for row, name in enumerate(names):
        marks = truth.marks[[name]].to_numpy()
        known = ~np.isnan(marks[:, 0])
        for column, feature in enumerate(features):
            own = values[feature.columns].to_numpy()
            likeness[row, column] = correlations(marks[known], own[known]).max()
    is_cause = np.array([bool(each.direction) for each in truth.attributes.values()])
    step = len(features) + 1
    worth = (step ** (1 + is_cause[:, None]) * 2 + likeness) * (likeness >= MIN_CORRELATION)
    matched = {
        names[row]: (features[column].name, float(likeness[row, column]))
        for row, column in zip(*linear_sum_assignment(worth, maximize=True), strict=True)
        if worth[row, column]
    }
    used = {name for name, _ in matched.values()}
    return Recovery(
        n_causes=is_cause.sum(),
        causes={x: y for x, y in matched.items() if truth.attributes[x].direction},
        decoys={x: y for x, y in matched.items() if not truth.attributes[x].direction},
        unmatched=[each.name for each in features if each.name not in used],
    )
