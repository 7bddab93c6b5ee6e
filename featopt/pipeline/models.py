"""The models of one run, by role."""

import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import dspy

from featopt.data.languages import Languages
from featopt.engines.base import Engine
from featopt.engines.connect import (
    DEFAULT_MODEL,
    ModelSource,
    as_one,
    connect,
    engine_of,
    identity_of,
    is_name,
    name_of,
)
from featopt.engines.helper_models import MULTILINGUAL, Helpers
from featopt.engines.vllm import VLLM
from featopt.errors import InputError, ModelError
from featopt.readers.base import Reader
from featopt.readers.choose import (
    MULTILINGUAL_CASCADE,
    open_default_reader,
    open_multilingual_reader,
    open_reader,
)
from featopt.readers.entailment import EntailmentReader
from featopt.search.base import Method

MULTILINGUAL_MODEL = "HuggingFaceTB/SmolLM3-3B"

# The defaults, and their families.
_ENGLISH_ONLY = re.compile(r"SmolLM2|\bdeberta-v3|bart-large|\ball-(MiniLM|mpnet)", re.IGNORECASE)
_TO_PASS = {"lm": "vllm:Qwen/Qwen3-4B", "reader": MULTILINGUAL_CASCADE, **MULTILINGUAL}


@dataclass(frozen=True)
class Models:
    sources: dict[str, "ModelSource"]  # by role, as the user gave them
    lms: dict[str, dspy.BaseLM]
    reader: Reader
    helpers: Helpers
    owned: list[Engine | Reader]  # opened from a name, and not by the user

    @property
    def names(self) -> dict[str, str]:
        names = {role: name_of(lm) for role, lm in self.lms.items()}
        return names | {"reader": self.reader.record.model}

    @property
    def identities(self) -> dict[str, dict[str, Any]]:
        identities = {role: identity_of(lm) or {} for role, lm in self.lms.items()}
        return identities | {"reader": self.reader.record.identity or {}} | self.helpers.identities

    @property
    def stored_sources(self) -> dict[str, str | None]:
        """What opens each role's model again. None for a user's own dspy.LM."""
        engines = {role: engine_of(lm) for role, lm in self.lms.items()}
        return {role: engine.source if engine else None for role, engine in engines.items()}

    @property
    def on_cpu(self) -> bool:
        engines = filter(None, map(engine_of, self.lms.values()))
        return self.reader.on_cpu or any(engine.on_cpu for engine in engines)

    @contextmanager
    def closed_on_error(self) -> Iterator[None]:
        """A notebook keeps the traceback, and through it the models."""
        try:
            yield
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        for model in self.owned:
            model.close()


def reader_for(
    source: "ModelSource | None", reading: str, notes: list[str], multilingual: bool
) -> Reader:
    if source == EntailmentReader.kind or (source is None and reading == "probabilities"):
        return (open_multilingual_reader if multilingual else open_default_reader)(notes)
    return open_reader(source, reading, notes)


def note_languages(languages: Languages, names: Mapping[str, str], notes: list[str]) -> None:
    """`names` are those of the models that meet the language, by their argument."""
    if languages.are_english:
        return
    notes.append(f"{languages.in_words} `language` overrides the first.")
    if english := {x: name for x, name in names.items() if _ENGLISH_ONLY.search(name)}:
        notes.append(
            f"These models know little but English: {', '.join(dict.fromkeys(english.values()))}. "
            f"Pass multilingual ones, such as {', '.join(f'{x}={_TO_PASS[x]!r}' for x in english)}."
        )
        warnings.warn(f"{languages.in_words} {notes[-1]}", stacklevel=2)


def resolve_models(
    method: Method,
    lm: "ModelSource | None",
    reader: "ModelSource | None",
    helpers: Callable[[], Helpers],
    notes: list[str],
    opened: Reader | None = None,
    multilingual: bool = False,
) -> Models:
    """Look every model up, so that a wrong name or address fails before any work is done.

    An `opened` reader is used as it is.
    """
    if lm is None:
        lm = dspy.settings.lm
    usual = _default_lm(multilingual, notes) if lm is None else as_one(lm)
    sources = {role: as_one(getattr(method, f"{role}_lm") or usual) for role in method.roles}
    connected = {source: connect(source) for source in dict.fromkeys(sources.values())}
    owned: list[Engine | Reader] = [
        each.engine for source, each in connected.items() if is_name(source)
    ]
    if opened is None:
        if reader is None:
            reader = lm if method.reading == "probabilities" else usual
        opened = reader_for(reader, method.reading, notes, multilingual)
        owned += [opened] if is_name(reader) else []
    if method.needs_chat_reader and opened.lm is None:
        raise InputError(
            f"{opened.record.model} judges entailment, and {method.name} needs a chat model as "
            "the reader of its rubrics."
        )
    lms = {role: connected[source] for role, source in sources.items()}
    models = Models(sources, lms, opened, helpers(), owned)
    in_use = [*map(engine_of, lms.values()), *opened.models, models.helpers.judge]
    neighbours = list(dict.fromkeys(filter(None, in_use)))
    for each in neighbours:
        if isinstance(each, VLLM):
            each.leave_room_for(neighbours)
    return models


def _default_lm(multilingual: bool, notes: list[str]) -> str:
    if multilingual:
        try:
            connect(MULTILINGUAL_MODEL)
            return MULTILINGUAL_MODEL
        except ModelError as error:
            notes.append(f"The multilingual lm {MULTILINGUAL_MODEL} could not be had. {error}")
    return DEFAULT_MODEL
