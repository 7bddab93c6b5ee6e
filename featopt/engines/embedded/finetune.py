"""Trains a sentence encoder end to end, with a linear head over its vector and other columns."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn import functional

from featopt.engines.embedded.encoders import SentenceEncoder
from featopt.engines.embedded.hardware import explaining_lack_of_memory
from featopt.runtime import progress

_EPOCHS = 3
_BATCH_ROWS = 16
_ENCODER_RATE = 2e-5
_HEAD_RATE = 1e-3


@explaining_lack_of_memory("training the encoder")
def finetune(
    encoder: SentenceEncoder,
    texts: Sequence[str],
    columns: np.ndarray,
    targets: np.ndarray,
    start: tuple[np.ndarray, np.ndarray],
    seed: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Changes the encoder in place, and returns the head's weights and intercepts.

    `start` is a head for the untrained encoder: with one row for a score, or a row per class.
    """
    model, device = encoder.model, encoder.model.device

    def tensor(array: np.ndarray) -> torch.Tensor:
        return torch.tensor(array, dtype=torch.float32, device=device)

    weights, intercepts = (tensor(part).requires_grad_() for part in start)
    inputs, truths = tensor(columns), tensor(targets)
    is_score = len(intercepts) == 1
    sizes = np.ones(1) if is_score else np.bincount(targets, minlength=len(intercepts))
    balance = tensor(1 / np.maximum(sizes, 1))
    optimizer = torch.optim.AdamW(
        [
            {"params": model.parameters(), "lr": _ENCODER_RATE},
            {"params": [weights, intercepts], "lr": _HEAD_RATE},
        ]
    )
    # Dropout stays off, so that the seed alone fixes the outcome and no global state is touched.
    random = np.random.default_rng(seed)
    n_batches = -(-len(texts) // _BATCH_ROWS)
    with progress.counter("Training the encoder", _EPOCHS * n_batches) as advance:
        for _ in range(_EPOCHS):
            for rows in np.array_split(random.permutation(len(texts)), n_batches):
                vectors = encoder.vectors([texts[row] for row in rows])
                sums = torch.hstack([inputs[rows], vectors]) @ weights.T + intercepts
                if is_score:
                    loss = functional.mse_loss(sums[:, 0], truths[rows])
                else:
                    loss = functional.cross_entropy(sums, truths[rows].long(), weight=balance)
                optimizer.zero_grad()
                loss.backward()
                torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
                optimizer.step()
                advance()
    model.zero_grad()
    return weights.detach().cpu().numpy(), intercepts.detach().cpu().numpy()
