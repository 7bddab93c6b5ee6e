"""Sentence embeddings that are computed once, and then read from the cache folder."""

import hashlib
import zipfile
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from featopt.bench.rows import Task
from featopt.data.languages import languages_of
from featopt.engines.helper_models import DEFAULT_ENCODER, MULTILINGUAL, Embedder, open_helper
from featopt.errors import FeatoptError, InputError
from featopt.runtime.files import replacing
from featopt.store.cache import cache_folder, digest

FOLDER = "embeddings-v1"


class StoredEmbedder:
    """A file for each set and model. It holds hashes of texts, and their vectors in float16."""

    def __init__(self, set_name: str, task: Task, model: str | None) -> None:
        is_english = languages_of(task.train.texts, task.question, None).are_english
        self.name = model or (DEFAULT_ENCODER if is_english else MULTILINGUAL["embedder"])
        folder = cache_folder()
        self._path = folder and folder / FOLDER / f"{set_name}-{digest(self.name)[:12]}.npz"
        self._known: dict[str, np.ndarray] = {}
        if self._path and self._path.is_file():
            try:
                with np.load(self._path) as stored:
                    self._known = dict(zip(stored["keys"].tolist(), stored["vectors"], strict=True))
            except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
                raise FeatoptError(f"{self._path} is damaged ({error}). Delete it.") from None
        self._n_stored = len(self._known)

    @cached_property
    def _model(self) -> Embedder:
        if (model := open_helper("embedder", self.name, None)) is None:
            raise InputError("There are no embeddings, since the embedder is none.")
        return model

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        keys = [hashlib.sha256(text.encode()).hexdigest()[:16] for text in texts]
        if new := {x: text for x, text in zip(keys, texts, strict=True) if x not in self._known}:
            vectors = self._model(list(new.values())).astype(np.float16)
            self._known.update(zip(new, vectors, strict=True))
        if not keys:
            return self(["."])[:0]
        return np.array([self._known[key] for key in keys], dtype=np.float32)

    def save(self) -> None:
        if self._path and len(self._known) > self._n_stored:
            with replacing(self._path) as staged:
                np.savez(staged, keys=list(self._known), vectors=list(self._known.values()))
