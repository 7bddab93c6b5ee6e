"""What catalogue.toml says of each data set."""

import tomllib
from functools import cache
from importlib import resources

import pydantic

from featopt.bench.truth import Attribute


class Source(pydantic.BaseModel, frozen=True, extra="forbid"):
    repository: str  # on GitHub
    commit: str
    files: tuple[str, ...]  # paths, or patterns with *
    sha256: str


class TaggedAttribute(Attribute, frozen=True):
    tag: str | list[str] = ""  # by default, the attribute's own name


class About(pydantic.BaseModel, frozen=True):
    """What a set's causes.json may hold."""

    task: str | None = None
    kind: str | None = None
    label_descriptions: dict[str, str] = {}
    credit: str = ""
    licence: str = ""
    attributes: dict[str, TaggedAttribute] = {}

    @property
    def causes(self) -> list[str]:
        return [name for name, each in self.attributes.items() if each.direction]


class PublicSet(About, frozen=True, extra="forbid"):
    source: Source
    chars: int

    @property
    def tags(self) -> dict[str, list[str]]:
        """What the source calls each attribute."""
        given = {name: each.tag or name for name, each in self.attributes.items()}
        return {name: [tag] if isinstance(tag, str) else tag for name, tag in given.items()}


@cache
def catalogue() -> dict[str, PublicSet]:
    listed = tomllib.loads((resources.files(__package__) / "catalogue.toml").read_text("utf-8"))
    return {name: PublicSet.model_validate(entry) for name, entry in listed.items()}


def sets_with_causes() -> list[str]:
    return [name for name, each in catalogue().items() if each.attributes]
