"""A result applied to texts in memory."""

import warnings
from typing import Any

import pandas as pd

from featopt.data.columns import as_texts, index_of
from featopt.errors import InputError
from featopt.fitted.state import State
from featopt.runtime import progress


def read_texts(state: State, texts: Any) -> pd.DataFrame:
    checked = as_texts(texts)
    with progress.display(verbose=state.live.verbose):
        table, problems = state.read(checked)
    for problem in problems:
        warnings.warn(problem, stacklevel=3)
    return table.set_axis(index_of(texts, len(checked)))


def outputs_for(state: State, texts: Any, with_encoder: bool) -> pd.DataFrame:
    state.check_has_encoder(with_encoder)
    checked = as_texts(texts)
    table = read_texts(state, checked).set_axis(index_of(texts, len(checked)))
    return state.outputs(table, checked if with_encoder else None)


def class_probabilities(
    state: State, texts: Any, with_encoder: bool, balanced: bool
) -> pd.DataFrame:
    if state.record.target.is_ordered:
        raise InputError("This result predicts a score, not classes. Use `predict`.")
    if not (balanced or state.record.class_shares):
        raise InputError("This result is from before class proportions were stored.")
    outputs = outputs_for(state, texts, with_encoder)
    if balanced:
        return outputs
    weighted = outputs * state.record.class_shares
    return weighted.div(weighted.sum(axis=1), axis=0)
