"""The features beside a pretrained encoder: a stronger model, part of which nobody can read."""

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from featopt.data.dataset import Dataset
from featopt.data.splits import folds
from featopt.engines.connect import has_local_extra
from featopt.errors import ModelError
from featopt.evaluation.baselines import best_strength
from featopt.evaluation.linear import LinearModel, penalised_fit
from featopt.evaluation.metrics import Metric
from featopt.store.run_folder import HybridRecord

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
    n_classes, columns = len(rows.classes), plain.standardised(values)
    # Scores are standardised, so that one learning rate suits any scale.
    centre, spread = (0.0, 1.0) if n_classes else (rows.targets.mean(), rows.targets.std() or 1.0)
    targets: Any = rows.targets if n_classes else (rows.targets - centre) / spread
    vectors = encoder(rows.texts)
    inputs = np.hstack([columns, vectors])
    strength = best_strength(inputs, rows.targets, n_classes, metric, folds(rows))
    weights, intercepts = penalised_fit(inputs, targets, n_classes, strength)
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
    )
    record = HybridRecord(
        encoder=encoder.name, revision=encoder.identity["revision"], is_trained=train, model=model
    )
    return Hybrid(record, encoder.weights() if train else None, encoder)
