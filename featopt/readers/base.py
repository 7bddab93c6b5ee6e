"""What every reader offers."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import pydantic

from featopt.engines.helper_models import Embedder
from featopt.errors import InputError
from featopt.features.feature import Feature


class Shortlist(pydantic.BaseModel, frozen=True):
    embedder: str
    statements: list[str]
    nearest: int  # how many of them a text is read for


class ReaderRecord(pydantic.BaseModel, frozen=True):
    """Which reader gave a result's values."""

    kind: str
    model: str
    source: str | None  # opens the model again; None for a user's own dspy.LM
    identity: dict[str, Any] | None
    layout: str = ""  # how its work was arranged: "sorted", "packed", "ordered" or "joint"
    checked_by: list[str] = []  # the later models of a cascade
    shortlist: Shortlist | None = None

    @property
    def comparable(self) -> dict[str, Any]:
        identity = {"kind": self.kind, **(self.identity or {"model": self.model})}
        # A model that moved to another port is still the same reader.
        return {name: value for name, value in identity.items() if name != "address"}

    @property
    def name(self) -> str:
        """With a cascade's later models, and with no server's address."""
        return "+".join([self.model, *self.checked_by])

    @property
    def is_joint(self) -> bool:
        return self.kind in ("json", "joint")

    @property
    def is_soft(self) -> bool:
        """Whether a bool or a category comes as a probability, and not as 0 or 1."""
        return self.kind in ("entailment", "probabilities", "ratings", "joint")


@dataclass(frozen=True)
class Reading:
    """Values of one text. A feature's columns are None if it could not be read."""

    text: str
    values: dict[str, list[float] | None]
    was_cut: bool = False
    tokens: int = 0
    failure: str = ""  # why a value is None


Waves: TypeAlias = Generator[list[Reading]]  # each list is stored in one write
Job: TypeAlias = tuple[Sequence[str], Sequence[Feature]]  # each feature, in each text


class Reader(Protocol):
    record: ReaderRecord
    types: frozenset[str]  # of the features that it can read
    on_cpu: bool
    lm: Any  # its chat model, or None
    models: Sequence[Any]  # the engine or the entailment models that it reads with
    joint: bool  # whether a value depends on which other features are read with it
    embedder: Embedder | None = None  # chooses the passages of a long text
    cuts_at: str | None = None  # what decides where a long text is cut, if its identity does not

    @property
    def draft(self) -> "Reader":
        """A cheaper reader that will do to rank candidates, or this one."""
        return self

    def fingerprint(self, features: Sequence[Feature]) -> Any:
        """All that can change these features' values besides the text and the model, as JSON."""

    def read(self, texts: Sequence[str], features: Sequence[Feature]) -> Waves:
        """Yield readings that give each value once, in any order, as they are ready."""

    def read_each(self, jobs: Sequence[Job]) -> Waves:
        """In turn, unless the reader can have them in flight together."""
        for texts, features in jobs:
            yield from self.read(texts, features)

    def with_windows(self, windows: int, embedder: Embedder | None) -> "Reader":
        """The same, reading about this many windows of a long text, if it reads in pieces. The
        embedder chooses them; with none, they are the first."""
        return self

    def check(self) -> None:
        """Raise, after a small request of its own, if the model cannot read in this way."""
        return

    def is_dated(self) -> bool:
        """Whether its prompts change with the day."""
        return False

    def close(self) -> None: ...


def can_read(reader: Reader, feature: Feature) -> bool:
    return bool(feature.code) or feature.type in reader.types


def check_readable(reader: Reader, features: Sequence[Feature]) -> None:
    for feature in features:
        if not can_read(reader, feature):
            raise InputError(
                f"{reader.record.model} reads only {', '.join(sorted(reader.types))} features, and "
                f"{feature.name} is of type {feature.type}. Name a chat model as the reader."
            )
