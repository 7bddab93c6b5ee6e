"""Gives a list's features their surrogates, and its rows the scores that `transform` would."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from featopt.engines.helper_models import Embedder
from featopt.evaluation.reliability import Reliability
from featopt.features.feature import Feature
from featopt.fitted.rows import Rows
from featopt.readers.assisted import AssistedSource, learn
from featopt.readers.surrogate import Surrogate
from featopt.readers.value_source import ValueSource
from featopt.runtime import progress
from featopt.runtime.budget import Stop, current_meter


@dataclass(frozen=True)
class Scored:
    raw: pd.DataFrame  # on `rows.fit`
    rows: Rows
    surrogates: dict[str, Surrogate] = field(default_factory=dict)
    reliability: dict[str, Reliability] = field(default_factory=dict)

    @property
    def fields(self) -> dict[str, Any]:
        """Those of a RunRecord."""
        return {"surrogates": self.surrogates, "reliability": self.reliability}


def with_surrogates(
    read: Scored,
    features: list[Feature],
    cuts: dict[str, float],
    source: ValueSource,
    embed: Embedder | None,
) -> Scored:
    """For these features, whose columns hold the reader's own scores."""
    if embed is None or current_meter().seconds_left <= 0:
        return read
    progress.show_activity("fitting the surrogates")

    def scored(with_drafts: bool) -> Scored:
        texts = read.rows.fit.texts
        surrogates, reliability = learn(features, texts, read.raw, cuts, source, embed, with_drafts)
        assisted = AssistedSource(source, surrogates, cuts, lambda: embed)
        return Scored(
            assisted.with_scores(texts, features, read.raw),
            read.rows.read_again(lambda own, raw: assisted.with_scores(own, features, raw)),
            read.surrogates | surrogates,
            read.reliability | reliability,
        )

    try:
        return scored(with_drafts=True)
    except Stop:
        return scored(with_drafts=False)
