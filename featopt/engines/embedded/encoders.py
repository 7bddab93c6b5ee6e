"""Encoder models in this process: one judges entailment, one embeds sentences."""

import threading
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import safetensors.torch
import torch
import transformers
from scipy.special import logsumexp

from featopt.budget import current_meter
from featopt.engines.embedded.checkpoint import Checkpoint
from featopt.engines.embedded.deberta import skip_unused_distances
from featopt.errors import ModelError

_BATCH_TOKENS = {"cpu": 1024, "mps": 4096, "cuda": 32768}
_WINDOW_TOKENS = 256
_WINDOW_OVERLAP = 32


def judges_entailment(checkpoint: Checkpoint) -> bool:
    return "entailment" in _label_places(checkpoint)


class EntailmentModel:
    """How surely a statement follows from a text."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint, self._tokenizer = checkpoint, checkpoint.tokenizer
        self.name = checkpoint.name
        self.on_cpu = checkpoint.hardware.device == "cpu"
        self.identity = {**checkpoint.identity, "window": [_WINDOW_TOKENS, _WINDOW_OVERLAP]}
        self._yes = _label_places(checkpoint)["entailment"]
        self._model: Any = None
        self.in_use = threading.Lock()  # the tokenizer and the model keep settings between steps

    def windows(self, text: str, most: int) -> tuple[list[str], bool]:
        """Overlapping pieces that fit the model, and whether the text's end was left out."""
        spans = self._tokenizer(
            text, add_special_tokens=False, return_offsets_mapping=True, verbose=False
        )["offset_mapping"]
        if len(spans) <= _WINDOW_TOKENS:
            return [text], False
        starts = range(0, len(spans) - _WINDOW_OVERLAP, _WINDOW_TOKENS - _WINDOW_OVERLAP)
        pieces = [spans[start : start + _WINDOW_TOKENS] for start in starts[:most]]
        return [text[piece[0][0] : piece[-1][1]] for piece in pieces], len(starts) > most

    def entails(self, texts: list[str], statements: list[str]) -> np.ndarray:
        """Log-odds of entailment against all else: a statement that is merely possible is low."""
        return self.judge(texts, statements)[0]

    def judge(self, texts: list[str], statements: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """What `entails` gives, and each pair's count of tokens."""
        if self._model is None:
            self._model = self._checkpoint.load(transformers.AutoModelForSequenceClassification)
            skip_unused_distances(self._model)
        pairs = self._encoded(texts, statements)
        logits = np.zeros((len(texts), self._model.config.num_labels))
        for rows, batch in _batches(self._checkpoint, pairs):
            current_meter().check_time()
            with torch.inference_mode():
                logits[rows] = self._model(**batch).logits.float().cpu()
        odds = logits[:, self._yes] - logsumexp(np.delete(logits, self._yes, axis=1), axis=1)
        return odds, np.array([len(tokens) for tokens in pairs["input_ids"]])

    def count_tokens(self, texts: list[str], statements: list[str]) -> int:
        return sum(map(len, self._encoded(texts, statements)["input_ids"]))

    def close(self) -> None:
        self._model = None

    def _encoded(self, texts: list[str], statements: list[str]) -> Any:
        # A text that holds "</s>" must not be taken for the end of the text.
        return self._tokenizer(texts, statements, truncation=True, split_special_tokens=True)


class SentenceEncoder:
    def __init__(self, name: str, trainable: bool = False) -> None:
        self._checkpoint = Checkpoint(name, "float32" if trainable else None)
        self.name, self.model = self._checkpoint.name, self._checkpoint.load(transformers.AutoModel)

    @property
    def revision(self) -> str:
        return self._checkpoint.identity["revision"]

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """A vector of length 1 for the start of each text."""
        with torch.inference_mode():
            return self.vectors(texts).cpu().numpy()

    def vectors(self, texts: Sequence[str]) -> torch.Tensor:
        vectors = torch.zeros(len(texts), self.model.config.hidden_size, device=self.model.device)
        if not len(texts):
            return vectors
        encoded = self._checkpoint.tokenizer(
            list(texts), truncation=True, max_length=_WINDOW_TOKENS
        )
        for rows, batch in _batches(self._checkpoint, encoded):
            states = self.model(**batch).last_hidden_state.float()
            summed = (states * batch["attention_mask"][..., None]).sum(dim=1)
            vectors[rows] = torch.nn.functional.normalize(summed)
        return vectors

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


def _label_places(checkpoint: Checkpoint) -> dict[str, int]:
    return {name.lower(): place for place, name in checkpoint.config.id2label.items()}


def _batches(checkpoint: Checkpoint, encoded: Any) -> Iterator[tuple[list[int], Any]]:
    """Rows of like length together, so that little padding is computed."""
    lengths = [len(tokens) for tokens in encoded["input_ids"]]
    longest_first = sorted(range(len(lengths)), key=lambda row: -lengths[row])
    device = checkpoint.hardware.device
    start = 0
    while start < len(lengths):
        end = start + max(1, _BATCH_TOKENS[device] // lengths[longest_first[start]])
        rows = longest_first[start:end]
        batch = {name: [column[row] for row in rows] for name, column in encoded.items()}
        yield rows, checkpoint.tokenizer.pad(batch, return_tensors="pt", verbose=False).to(device)
        start = end
