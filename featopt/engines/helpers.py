"""Two models that help a run where the `local` extra is installed. It can do without."""

import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from featopt.engines.connect import entailment_model, has_local_extra
from featopt.errors import ModelError

if TYPE_CHECKING:
    from featopt.engines.embedded.encoders import EntailmentModel

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
DEFAULT_JUDGE = "MoritzLaurer/DeBERTa-v3-large-mnli-fever-anli-ling-wanli"

Helper = TypeVar("Helper")
Embedder = Callable[[Sequence[str]], np.ndarray]


def open_embedder(notes: list[str]) -> Embedder | None:
    """For mining patterns, and as a baseline."""

    def load(name: str) -> Embedder:
        from featopt.engines.embedded.encoders import SentenceEncoder

        return SentenceEncoder(name)

    name = os.environ.get("FEATOPT_EMBEDDER", DEFAULT_ENCODER)
    return _if_available(name, load, "Sentence embeddings are not used.", notes)


def open_leak_judge(notes: list[str]) -> "EntailmentModel | None":
    name = os.environ.get("FEATOPT_LEAK_JUDGE", DEFAULT_JUDGE)
    return _if_available(name, entailment_model, "Leaks are judged by the LM alone.", notes)


def _if_available(
    name: str, load: Callable[[str], Helper], otherwise: str, notes: list[str]
) -> Helper | None:
    if name.lower() in ("", "none"):
        return None
    if not has_local_extra():
        notes.append(f"{otherwise} The `local` extra would add a model for this.")
        return None
    try:
        return load(name)
    except ModelError as error:
        notes.append(f"{otherwise} {error}")
        return None
