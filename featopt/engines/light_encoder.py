"""A BERT sentence encoder in NumPy, so that a plain install has the same embeddings as torch."""

import json
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from safetensors.numpy import load_file
from scipy.special import softmax
from tokenizers import Tokenizer

from featopt.engines.base import EMBEDDED_TOKENS
from featopt.engines.model_files import file_of, full_name, revision_of
from featopt.errors import ModelError

_TOKENS_AT_ONCE = 1024
_ARCHITECTURE = {"model_type": "bert", "hidden_act": "gelu", "position_embedding_type": "absolute"}


class LightEncoder:
    def __init__(self, name: str) -> None:
        self.name = name = full_name(name)
        try:
            self._load()
            self(["A first text shows that no weight is missing."])
        except Exception as error:  # `tokenizers` raises nothing narrower
            reason = str(error).strip().partition("\n")[0]
            raise ModelError(
                f"Cannot load the model {name!r} without featopt's `local` extra: {reason}"
            ) from error
        self.identity = {"model": name, "revision": revision_of(name), "dtype": "float32"}

    def _load(self) -> None:
        self._config = json.loads(file_of(self.name, "config.json").read_bytes())
        if any(self._config.get(key, value) != value for key, value in _ARCHITECTURE.items()):
            raise ValueError("it is not a BERT.")
        self._tokenizer = Tokenizer.from_file(str(file_of(self.name, "tokenizer.json")))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(EMBEDDED_TOKENS)
        stored = load_file(file_of(self.name, "model.safetensors"))
        self._weights = {x.removeprefix("bert."): y.astype(np.float32) for x, y in stored.items()}

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """A vector of length 1 for the start of each text."""
        tokens, by_length = self._tokenizer.encode_batch(list(texts)), defaultdict(list)
        for row, own in enumerate(tokens):
            by_length[len(own)].append(row)
        means = np.zeros((len(texts), self._config["hidden_size"]), dtype=np.float32)
        for length, rows in by_length.items():  # so nothing is padded
            for start in range(0, len(rows), size := _TOKENS_AT_ONCE // length):
                batch = rows[start : start + size]
                means[batch] = self._states(np.array([tokens[x].ids for x in batch])).mean(axis=1)
        return means / np.linalg.norm(means, axis=1, keepdims=True)

    def _states(self, ids: np.ndarray) -> np.ndarray:
        words, places, types = (
            self._weights[f"embeddings.{x}_embeddings.weight"]
            for x in ("word", "position", "token_type")
        )
        states = self._normed("embeddings", words[ids] + places[: ids.shape[1]] + types[0])
        for layer in (f"encoder.layer.{x}" for x in range(self._config["num_hidden_layers"])):
            mixed = self._attended(f"{layer}.attention.self", states)
            states = self._added(f"{layer}.attention.output", mixed, states)
            wide = self._linear(f"{layer}.intermediate.dense", states)
            states = self._added(f"{layer}.output", _gelu(wide), states)
        return states

    def _attended(self, part: str, states: np.ndarray) -> np.ndarray:
        heads = (*states.shape[:2], self._config["num_attention_heads"], -1)
        queries, keys, values = (
            self._linear(f"{part}.{x}", states).reshape(heads).swapaxes(1, 2)
            for x in ("query", "key", "value")
        )
        shares = softmax(queries @ keys.swapaxes(2, 3) / queries.shape[3] ** 0.5, axis=3)
        return (shares @ values).swapaxes(1, 2).reshape(states.shape)

    def _added(self, part: str, inputs: np.ndarray, states: np.ndarray) -> np.ndarray:
        return self._normed(part, states + self._linear(f"{part}.dense", inputs))

    def _linear(self, part: str, inputs: np.ndarray) -> np.ndarray:
        flat = inputs.reshape(-1, inputs.shape[2]) @ self._weights[f"{part}.weight"].T
        return (flat + self._weights[f"{part}.bias"]).reshape(*inputs.shape[:2], -1)

    def _normed(self, part: str, states: np.ndarray) -> np.ndarray:
        spread = np.sqrt(states.var(axis=2, keepdims=True) + self._config["layer_norm_eps"])
        scale, shift = (self._weights[f"{part}.LayerNorm.{x}"] for x in ("weight", "bias"))
        return (states - states.mean(axis=2, keepdims=True)) / spread * scale + shift


def _gelu(x: np.ndarray) -> np.ndarray:
    """By tanh, since SciPy's erf would take longer than all the rest."""
    return x / 2 * (1 + np.tanh(x * (0.7978846 + 0.0356774 * x * x)))
