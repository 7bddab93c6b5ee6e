"""Encoder models in this process: one judges entailment, one embeds sentences."""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import safetensors.torch
import torch
import transformers
from scipy.special import logsumexp

from featopt.data.parts import has_parts, with_opening
from featopt.engines.base import EMBEDDED_TOKENS
from featopt.engines.embedded.batches import Batch, Batches
from featopt.engines.embedded.checkpoint import Checkpoint
from featopt.engines.embedded.deberta import leaner
from featopt.engines.embedded.hardware import explaining_lack_of_memory
from featopt.errors import ModelError
from featopt.runtime.budget import current_meter

_WINDOW_TOKENS = 256
_WINDOW_OVERLAP = 32


class EntailmentModel:
    """How surely a statement follows from a text."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint, self._tokenizer = checkpoint, checkpoint.tokenizer
        self.name = checkpoint.name
        self.on_cpu = checkpoint.hardware.device == "cpu"
        self.identity = {**checkpoint.identity, "window": [_WINDOW_TOKENS, _WINDOW_OVERLAP]}
        self._yes = checkpoint.label_places["entailment"]
        self._model: Any = None
        self._batches = _batches_for(checkpoint)
        self.in_use = threading.Lock()  # the tokenizer and the model keep settings between steps

    def windows(self, text: str, most: int) -> tuple[list[str], bool]:
        """Overlapping pieces that fit the model, and whether a part of the text was left out."""
        if len(text.encode()) < _WINDOW_TOKENS // 2:  # too short to be worth counting
            return [text], False
        spans = self._tokenizer(
            text, add_special_tokens=False, return_offsets_mapping=True, verbose=False
        )["offset_mapping"]
        if len(spans) <= _WINDOW_TOKENS:
            return [text], False
        starts = range(0, len(spans) - _WINDOW_OVERLAP, _WINDOW_TOKENS - _WINDOW_OVERLAP)
        read = list(starts[:most])
        if has_parts(text) and len(starts) > most:  # how it ends often decides its label
            ends = range(len(spans) - _WINDOW_TOKENS, 0, -starts.step)[: max(most // 2, 1)]
            read = [*starts[: max(most - len(ends), 1)], *ends]
        pieces = [spans[start : start + _WINDOW_TOKENS] for start in read]
        return [with_opening(text, x[0][0], x[-1][1]) for x in pieces], len(starts) > len(read)

    def entails(self, texts: list[str], statements: list[str]) -> np.ndarray:
        """Log-odds of entailment against all else: a statement that is merely possible is low."""
        return self.judge(texts, statements)[0]

    def judge(self, texts: list[str], statements: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """What `entails` gives, and each pair's count of tokens."""
        if self._model is None:
            classifier = transformers.AutoModelForSequenceClassification
            self._model = self._checkpoint.load(classifier, leaner)
        if not texts:
            return np.zeros(0), np.zeros(0, dtype=int)
        pairs = self._encoded(texts, statements)
        with torch.inference_mode(), explaining_lack_of_memory(self.name):
            logits = self._batches.run(pairs, self._logits).cpu().double().numpy()
        odds = logits[:, self._yes] - logsumexp(np.delete(logits, self._yes, axis=1), axis=1)
        return odds, np.array([len(tokens) for tokens in pairs["input_ids"]])

    def count_tokens(self, texts: list[str], statements: list[str]) -> int:
        return sum(map(len, self._encoded(texts, statements)["input_ids"]))

    def gpu_bytes_to_load(self) -> int:
        return self._checkpoint.gpu_bytes if self._model is None else 0

    def close(self) -> None:
        self._model = None

    def _logits(self, batch: Batch) -> torch.Tensor:
        current_meter().check_time()
        return self._model(**batch).logits

    def _encoded(self, texts: list[str], statements: list[str]) -> Any:
        # A text that holds "</s>" must not be taken for the end of the text.
        return self._tokenizer(texts, statements, truncation=True, split_special_tokens=True)


class SentenceEncoder:
    def __init__(self, name: str, trainable: bool = False) -> None:
        self._checkpoint = Checkpoint(name, "float32" if trainable else None)
        self.name, self.model = self._checkpoint.name, self._checkpoint.load(transformers.AutoModel)
        self._batches, self._in_use = _batches_for(self._checkpoint), threading.Lock()

    @property
    def identity(self) -> dict[str, Any]:
        return self._checkpoint.identity

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """A vector of length 1 for the start of each text."""
        with self._in_use, torch.inference_mode():
            return self.vectors(texts).cpu().numpy()

    def vectors(self, texts: Sequence[str]) -> torch.Tensor:
        if not len(texts):
            return torch.zeros(0, self.model.config.hidden_size, device=self.model.device)
        encoded = self._checkpoint.tokenizer(
            list(texts), truncation=True, max_length=EMBEDDED_TOKENS
        )
        with explaining_lack_of_memory(self.name):
            means = self._batches.run(encoded, lambda batch: mean_state(self.model, batch))
        return torch.nn.functional.normalize(means)

    def weights(self) -> bytes:
        """In the safetensors format, which holds no code."""
        state = self.model.state_dict()
        return safetensors.torch.save({name: part.cpu().clone() for name, part in state.items()})

    def load_weights(self, weights: bytes) -> None:
        try:
            self.model.load_state_dict(safetensors.torch.load(weights))
        except (safetensors.SafetensorError, RuntimeError) as error:
            raise ModelError(
                f"The saved weights are damaged, or do not fit {self.name}."
            ) from error


def mean_state(encoder: Any, batch: Batch) -> torch.Tensor:
    is_token = batch["attention_mask"][..., None]
    return (encoder(**batch).last_hidden_state.float() * is_token).sum(dim=1) / is_token.sum(dim=1)


def _batches_for(checkpoint: Checkpoint) -> Batches:
    hardware, pad_token = checkpoint.hardware, checkpoint.tokenizer.pad_token_id or 0
    return Batches(hardware.device, pad_token, hardware.float_type.itemsize)
