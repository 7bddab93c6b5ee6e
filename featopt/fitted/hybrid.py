"""The features beside a pretrained encoder: a stronger model, part of which nobody can read."""

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from featopt.data.dataset import Dataset
from featopt.engines.base import has_local_extra
from featopt.errors import ModelError
from featopt.evaluation.baselines import best_settings
from featopt.evaluation.linear import LinearModel
from featopt.evaluation.metrics import Metric
from featopt.fitted.record import HybridRecord

if TYPE_CHECKING:
    from featopt.engines.embedded.encoders import SentenceEncoder


class Hybrid:
    """One linear model over the features' values and the encoder's vector."""

    def __init__(
        self, record: HybridRecord, weights: bytes | None, encoder: "SentenceEncoder | None" = None
    ) -> None:
        self.record, self.weights, self._encoder = record, weights, encoder

    def outputs(self, values: np.ndarray, texts: Sequence[str]) -> np.ndarray:
        if self._encoder is None:
            self._encoder = open_encoder(self.record.encoder, self.weights)
            if not self.weights and self._encoder.identity["revision"] != self.record.revision:
                changed = f"The encoder {self.record.encoder} has changed since the fit."
                warnings.warn(f"{changed} The holdout score may not hold.", stacklevel=4)
        return self.record.model.outputs(np.hstack([values, self._encoder(texts)]))

    def close(self) -> None:
        self._encoder = None


def open_encoder(name: str, weights: bytes | None = None) -> "SentenceEncoder":
    if not has_local_extra():
        raise ModelError(f"The encoder {name} runs in this process, and needs the `local` extra.")
    from featopt.engines.embedded.encoders import SentenceEncoder

    encoder = SentenceEncoder(name, trainable=True)
    if weights is not None:
        encoder.load_weights(weights)
    return encoder


def fit_hybrid(
    encoder: "SentenceEncoder",
    train: bool,
    plain: LinearModel,
    values: np.ndarray,
    rows: Dataset,
    metric: Metric,
    seed: int,
) -> Hybrid:
    """`plain` is the model on the values alone, whose scaling this one shares."""
    columns, vectors = plain.standardised(values), encoder(rows.texts)
    targets, centre, spread = rows.target.standardised(rows.targets)
    inputs = np.hstack([columns, vectors])
    strength, priors = best_settings(rows, inputs, metric)
    weights, intercepts = rows.target.fit(inputs, targets, strength, rows.weights)
    if train:
        from featopt.engines.embedded.finetune import finetune

        start = (weights, intercepts)
        weights, intercepts = finetune(encoder, rows.texts, columns, targets, start, seed)
    width = vectors.shape[1]
    model = LinearModel(
        means=plain.means + [0] * width,
        scales=plain.scales + [1] * width,
        weights=(weights * spread).tolist(),
        intercepts=(intercepts * spread + centre).tolist(),
        kind=rows.target.kind,
        priors=priors,
    )
    record = HybridRecord(
        encoder=encoder.name, revision=encoder.identity["revision"], is_trained=train, model=model
    )
    return Hybrid(record, encoder.weights() if train else None, encoder)
