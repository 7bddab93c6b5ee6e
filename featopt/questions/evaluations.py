"""A program's evaluation as rows: each example's inputs, the program's outputs, and the score."""

import numbers
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from featopt.data.chats import as_log
from featopt.data.columns import as_table, is_table
from featopt.data.fields import EMPTY, field_name
from featopt.data.numeric import NumericColumn
from featopt.data.texts import Record, as_record, as_texts
from featopt.errors import InputError

Columns = str | Sequence[str] | None

_WORDS = {"true": 1, "false": 0}


@dataclass(frozen=True)
class Layout:
    """Which fields or columns are which."""

    inputs: Columns = None
    outputs: Columns = None
    score: str = "score"


@dataclass(frozen=True)
class Evaluation:
    inputs: list[str]  # as texts with fields
    outputs: list[str] | None
    scores: np.ndarray  # NaN where there is none


def read_evaluation(given: Any, layout: Layout) -> Evaluation:
    """No gold answer is among its texts: an example gives only its inputs."""
    inputs, outputs = _listed(layout.inputs), _listed(layout.outputs)
    if shared := {*inputs} & {*outputs, layout.score} | {*outputs} & {layout.score}:
        raise InputError(f"{min(shared)!r} can be only one of the inputs, outputs and score.")
    if is_table(given):
        table = as_table(given)
        columns = ", ".join(map(str, table.columns))
        if not inputs:
            raise InputError(
                "Name the table's columns with `inputs`, and perhaps `outputs` and `score`, so "
                f"that the gold answer stays out. It has {columns}."
            )
        if absent := [x for x in (*inputs, *outputs, layout.score) if x not in table]:
            raise InputError(f"The table has no column {absent[0]!r}. It has {columns}.")
        examples = predictions = table.to_dict("records")
        predictions, scores = predictions * bool(outputs), table[layout.score]
    else:
        examples, predictions, scores = zip(*triples_of(given), strict=True)
    said = [outputs_of(each, outputs) for each in predictions]
    if absent := [x for x in outputs if not any(field_name(x) in each for each in said)]:
        raise InputError(f"No prediction has the field {absent[0]!r}.")
    return Evaluation(
        as_texts([inputs_of(each, inputs) for each in examples], "inputs"),
        as_texts(_filled(said), "outputs") if any(said) else None,
        _scores(pd.Series(list(map(_score, scores)), dtype=object)),
    )


def triples_of(given: Any) -> list[Any]:
    listed = getattr(given, "results", given)
    rows = list(listed) if isinstance(listed, Iterable) and not isinstance(listed, str) else []
    if not rows or not all(map(is_triple, rows)):
        raise InputError(
            "An evaluation is what `dspy.Evaluate` returns, a list of (example, prediction, "
            f"score), or a table. This is {given!r:.80}."
        )
    return rows


def is_triple(row: Any) -> bool:
    return isinstance(row, tuple | list) and len(row) == 3 and not isinstance(row[2], Mapping)


def inputs_of(example: Any, names: Sequence[str]) -> Record:
    if (own := _fields(example)) is None:
        if names or not (isinstance(example, str) or as_log(example)):
            raise InputError(f"An example needs named fields, but one is {example!r:.80}.")
        return Record(input=example)
    marked = getattr(example, "_input_keys", None)
    if not (names or marked or len(own) == 1):
        raise InputError(
            f"An example has the fields {', '.join(map(str, own))}, and one may be the gold "
            "answer. Mark its inputs with `with_inputs`, or name them with `inputs`."
        )
    if absent := [name for name in names if name not in own]:
        raise InputError(f"An example has no field {absent[0]!r}: {example!r:.80}.")
    wanted = names or [name for name in own if not marked or name in marked]
    return Record({field_name(name): own[name] for name in wanted})


def outputs_of(prediction: Any, names: Sequence[str]) -> Record:
    """A program that raised an error has none."""
    is_trace = isinstance(prediction, Mapping) and as_record(prediction) is None
    if (own := _fields(prediction)) is None or (is_trace and not names):
        return Record() if prediction is None else Record(output=prediction)
    return Record({field_name(x): y for x, y in own.items() if x in names or not names})


def _fields(row: Any) -> dict[str, Any] | None:
    """Of a dict, an example, a named tuple, a data class or a model."""
    if hasattr(row, "items"):
        return dict(row.items())
    return row._asdict() if hasattr(row, "_asdict") else getattr(row, "__dict__", None)


def _filled(rows: list[Record]) -> list[Record]:
    """An output with nothing in it is a kind of output too, and no row to leave out."""
    first = next(name for row in rows for name in row)
    texts = as_texts(rows, "outputs")
    return [
        row if text else Record(row | {first: EMPTY}) for row, text in zip(rows, texts, strict=True)
    ]


def score_of(verdict: Any) -> Any:
    """A metric may give a prediction or a dict that has a score."""
    return verdict["score"] if hasattr(verdict, "items") and "score" in verdict else verdict


def _score(verdict: Any) -> Any:
    score = score_of(verdict)
    if isinstance(score, numbers.Real | np.bool_):
        return float(score)
    return _WORDS.get(str(score).strip().lower(), score)


def _scores(cells: pd.Series) -> np.ndarray:
    scores = NumericColumn(cells, "The score").values()
    if np.isnan(scores).all() or np.isinf(scores).any():
        raise InputError("Each score must be a finite number, or true or false.")
    return scores


def paired(first: Evaluation, second: Evaluation) -> np.ndarray:
    """The second's scores, in the order of the first's examples."""

    def keys(evaluation: Evaluation) -> list[tuple[str, int]]:
        texts = pd.Series(evaluation.inputs)
        return list(zip(texts, texts.groupby(texts).cumcount(), strict=True))

    own, theirs = keys(first), dict(zip(keys(second), second.scores, strict=True))
    if unmatched := len({*own} ^ {*theirs}):
        raise InputError(
            f"The two evaluations must be of the same examples, but {unmatched:,} are in only one."
        )
    return np.array([theirs[key] for key in own])


def _listed(names: Columns) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())
