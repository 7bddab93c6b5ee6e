"""Two models that help a run, which can do without them. The judge needs the `local` extra."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import numpy as np

from featopt.data.languages import Languages
from featopt.engines.base import has_local_extra
from featopt.engines.connect import entailment_model
from featopt.errors import InputError, ModelError

if TYPE_CHECKING:
    from featopt.engines.embedded.encoders import EntailmentModel, SentenceEncoder
    from featopt.engines.light_encoder import LightEncoder

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
DEFAULT_JUDGE = "MoritzLaurer/DeBERTa-v3-large-mnli-fever-anli-ling-wanli"
# The judge has none: a small multilingual model took true causes for the label.
MULTILINGUAL = {"embedder": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"}
NONE = "none"

HelperSource: TypeAlias = str | os.PathLike[str] | None


class Embedder(Protocol):
    name: str  # opens it again

    def __call__(self, texts: Sequence[str]) -> np.ndarray: ...


@dataclass(frozen=True)
class Helpers:
    judge: "EntailmentModel | None"
    embedder: "SentenceEncoder | LightEncoder | None"

    @property
    def names(self) -> dict[str, str]:
        """What opens each again."""
        return {role: model.name if model else NONE for role, model in vars(self).items()}

    @property
    def identities(self) -> dict[str, dict[str, Any]]:
        return {role: model.identity for role, model in vars(self).items() if model}


def open_helpers(
    judge: HelperSource, embedder: HelperSource, notes: list[str], languages: Languages
) -> Helpers:
    """One that the user named must open. A default that does not is left out, with a note."""
    return Helpers(
        open_helper("judge", judge, notes if judge is None else None),
        open_helper(
            "embedder", embedder, notes if embedder is None else None, not languages.are_english
        ),
    )


def reopen_helpers(names: Mapping[str, str], notes: list[str]) -> Helpers:
    return Helpers(*(open_helper(role, names.get(role), notes) for role in _ROLES))


def open_helper(
    role: str, source: HelperSource, notes: list[str] | None, multilingual: bool = False
) -> Any:
    """With no `notes` to explain its absence in, a model that does not open is an error."""
    variable, default, load, otherwise = _ROLES[role]
    if not isinstance(source, str | os.PathLike | None):
        raise InputError(f'`{role}` must be a name, a folder or "{NONE}", not {source!r:.60}.')
    if multilingual and notes is not None and variable not in os.environ:
        try:
            return load(MULTILINGUAL[role])
        except ModelError as error:
            notes.append(f"The multilingual {role} {MULTILINGUAL[role]} could not be had. {error}")
    name = (os.environ.get(variable, default) if source is None else os.fspath(source)).strip()
    if name.lower() in ("", NONE):
        return None
    try:
        return load(name)
    except ModelError as error:
        if notes is None:
            raise
        notes.append(f"{otherwise} {error}")
        return None


def _load_judge(name: str) -> "EntailmentModel":
    if not has_local_extra():
        raise ModelError("The judge needs featopt's `local` extra.")
    if (model := entailment_model(name)) is None:
        raise ModelError(f"The judge must be an entailment model, and {name} is none.")
    return model


def _load_embedder(name: str) -> "SentenceEncoder | LightEncoder":
    if not has_local_extra():
        from featopt.engines.light_encoder import LightEncoder

        return LightEncoder(name)
    from featopt.engines.embedded.encoders import SentenceEncoder

    return SentenceEncoder(name)


_ROLES = {
    "judge": (
        "FEATOPT_LEAK_JUDGE",
        DEFAULT_JUDGE,
        _load_judge,
        "Leaks are judged by the LM alone.",
    ),
    "embedder": (
        "FEATOPT_EMBEDDER",
        DEFAULT_ENCODER,
        _load_embedder,
        "Sentence embeddings are not used.",
    ),
}
