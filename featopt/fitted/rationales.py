"""The sentences that a result quotes as the evidence for its values."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from featopt.data.fields import quote
from featopt.data.sentences import Span
from featopt.features.encoding import is_scored, typed_table
from featopt.features.feature import Feature
from featopt.fitted.state import State
from featopt.readers.rationales import find_rationales
from featopt.runtime.budget import Stop
from featopt.runtime.cost import Cost


def evidence_in(state: State, text: str, values: pd.DataFrame) -> dict[str, str]:
    """For each feature that the text has, and each category that it is in. `values` are its own."""
    typed, found = typed_table(state.features, values).iloc[0], {}
    for feature in state.features:
        if feature.code or pd.isna(value := typed[feature.name]):
            continue
        column = f"{feature.name}={value}" if feature.type == "literal" else feature.name
        if feature.type in ("bool", "literal") and values[column].iloc[0] > 0 and value:
            (span,) = rationales_in(state, feature, column, [text], Cost())
            found[feature.name] = quote(text, span)
    return found


def with_rationales(state: State, features: Sequence[Feature], cost: Cost) -> State:
    """For the texts on these features' cards, since a report is written with no model."""
    assert state.rows is not None
    fit, values = state.rows.fit, state.values_on(state.rows)
    kept = {each.name for each in state.features if each not in features}
    found = {name: own for name, own in state.record.rationales.items() if name in kept}
    with suppress(Stop):  # the cards can do without
        for feature in filter(is_scored, features):
            top = [at for at in state.highest_rows(feature.name) if values[feature.name][at] > 0]
            spans = rationales_in(state, feature, feature.name, [fit.texts[at] for at in top], cost)
            found[feature.name] = dict(zip(fit.rows[top].tolist(), spans, strict=True))
    return replace(state, record=state.record.model_copy(update={"rationales": found}))


def rationales_in(
    state: State, feature: Feature, column: str, texts: list[str], cost: Cost
) -> list[Span]:
    def score(sentences: list[str]) -> np.ndarray:
        return state.unassisted.uncut.read(sentences, cost, [feature])[0][column].to_numpy()

    return find_rationales(texts, feature, score, state.record.cut_of(column))
