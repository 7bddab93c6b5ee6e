"""A result applied to texts in memory."""

import warnings
from typing import Any

import pandas as pd

from featopt.data.columns import as_rows, index_of
from featopt.data.controls import encode_controls
from featopt.data.pairs import are_pairs, as_pairs
from featopt.data.texts import as_items, as_texts
from featopt.errors import InputError
from featopt.fitted.state import State
from featopt.runtime import progress


def read_texts(state: State, texts: Any) -> pd.DataFrame:
    """Of pairs, for a preference: the second text's values less the first's."""
    record = state.record
    rows = as_rows(texts, "texts") if record.target.is_paired else as_items(texts)
    is_paired = record.target.is_paired and are_pairs(rows)
    with progress.display(verbose=state.live.verbose):
        read = as_pairs(rows) if is_paired else as_texts(rows, fields=record.fields)
        table, problems = state.read(read)
    for problem in problems:
        warnings.warn(problem, stacklevel=3)
    return (differences(table) if is_paired else table).set_axis(index_of(texts, len(rows)))


def differences(table: pd.DataFrame) -> pd.DataFrame:
    return table.iloc[1::2].reset_index(drop=True) - table.iloc[::2].reset_index(drop=True)


def rows_to_predict(state: State, texts: Any) -> list[Any]:
    if not state.record.target.is_paired:
        return as_texts(texts, fields=state.record.fields)
    both = as_pairs(texts)
    return list(zip(both[::2], both[1::2], strict=True))


def outputs_for(state: State, texts: Any, with_encoder: bool, controls: Any) -> pd.DataFrame:
    state.check_has_encoder(with_encoder)
    rows, encoded = rows_to_predict(state, texts), None
    if known := state.record.controls:
        if controls is None:
            warnings.warn("With no `controls`, they are held at their means.", stacklevel=3)
        elif len(encoded := encode_controls(known, controls, texts)) != len(rows):
            raise InputError(f"There are {len(rows)} texts and {len(encoded)} rows of `controls`.")
    elif controls is not None:
        raise InputError("This result was fitted without `controls`.")
    table = read_texts(state, rows).set_axis(index_of(texts, len(rows)))
    return state.outputs(table, rows if with_encoder else None, encoded)


def class_probabilities(
    state: State, texts: Any, with_encoder: bool, balanced: bool, controls: Any
) -> pd.DataFrame:
    record = state.record
    if record.target.is_ordered:
        raise InputError("This result predicts a score, not classes. Use `predict`.")
    if not (balanced or record.class_shares):
        warnings.warn(
            "This result is from before class proportions were stored, so its probabilities are "
            "as if all classes were equally common.",
            stacklevel=3,
        )
    outputs = outputs_for(state, texts, with_encoder, controls)
    return outputs if balanced else state.probabilities(outputs)
