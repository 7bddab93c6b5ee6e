"""The definition of one feature."""

import re
from operator import not_
from typing import Any, Literal, Self

import pydantic

FeatureType = Literal["bool", "int", "float", "literal"]

_SNAKE_CASE = "[a-z][a-z0-9_]*"


class Feature(pydantic.BaseModel, frozen=True, extra="forbid", str_strip_whitespace=True):
    """One property of a text, in words that a person and a model can both follow.

    Attributes:
        name: In snake_case; it names the feature's column.
        type: "bool", "int", "float" or "literal"; the Python types also work.
        description: What the feature means, for people.
        extraction_prompt: What the reader is asked. Defaults to the description.
        values: The two or more categories of a literal. On an int they make it an ordinal: they
            name its levels, lowest first, and its value runs from 1 to their number.
        code: Python that defines `measure(text)`. It gives the value, in a sandbox, in place of
            the reader.
        includes: For a bool, narrower statements that also make it true, such as "The writer has
            a dog." under "Someone depends on the writer."
        excludes: Narrower statements that do not count. A text that fits one has the feature only
            if it also fits one of `includes`.
    """

    # The pattern lets a constrained model write no other name; the validator words the error.
    name: str = pydantic.Field(json_schema_extra={"pattern": f"^{_SNAKE_CASE}$"})
    type: FeatureType = "bool"
    description: str = pydantic.Field(min_length=1)
    extraction_prompt: str = ""
    values: tuple[str, ...] = ()
    code: str = ""
    includes: tuple[str, ...] = pydantic.Field(default=(), exclude_if=not_)
    excludes: tuple[str, ...] = pydantic.Field(default=(), exclude_if=not_)

    def __setstate__(self, state: dict[Any, Any]) -> None:
        """An older pickle lacks the newer fields."""
        fields = {"includes": (), "excludes": ()} | state["__dict__"]
        super().__setstate__(state | {"__dict__": fields})

    @property
    def wordings(self) -> list[str]:
        return [self.description, *self.includes, *self.excludes]

    @property
    def boundaries(self) -> list[str]:
        """`includes` and `excludes` as lines, for a person or a chat model."""
        lists = {"It counts if": self.includes, "It does not count if": self.excludes}
        return [f"{opening}: {each}" for opening, own in lists.items() for each in own]

    @property
    def question(self) -> str:
        return self.extraction_prompt or self.description

    @property
    def columns(self) -> list[str]:
        """The names of this feature's columns in a table of values."""
        if self.type == "literal":
            return [f"{self.name}={value}" for value in self.values]
        return [self.name]

    @pydantic.field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        if not re.fullmatch(_SNAKE_CASE, name):
            raise ValueError(f"a name must be snake_case, such as 'mentions_price', not {name!r}")
        return name

    @pydantic.field_validator("type", mode="before")
    @classmethod
    def _name_the_type(cls, given: Any) -> Any:
        given = getattr(given, "__name__", given)
        return given.strip().lower() if isinstance(given, str) else given

    @pydantic.field_validator("values", "extraction_prompt", "code", mode="before")
    @classmethod
    def _none_is_empty(cls, given: Any, field: pydantic.ValidationInfo) -> Any:
        return cls.model_fields[str(field.field_name)].default if given is None else given

    @pydantic.field_validator("includes", "excludes", mode="before")
    @classmethod
    def _one_or_several(cls, given: Any) -> Any:
        listed = [given] if isinstance(given, str) else () if given is None else given
        return [x for x in listed if str(x).strip()] if isinstance(listed, list | tuple) else listed

    @pydantic.model_validator(mode="after")
    def _check_values(self) -> Self:
        distinct = {value.casefold() for value in self.values if value}
        if self.type in ("bool", "float") and self.values:
            raise ValueError(f"only a literal or an int has values, and this is a {self.type}")
        if self.boundaries and (self.type != "bool" or self.code):
            raise ValueError("only a bool that a model reads has includes and excludes")
        if self.code and self.type == "literal":
            raise ValueError("code gives a number or a bool, so it cannot measure a literal")
        if (self.type == "literal" or self.values) and not 2 <= len(distinct) == len(self.values):
            raise ValueError(f"two or more distinct values are needed, not {self.values}")
        return self


class Rejection(pydantic.BaseModel, frozen=True):
    """A proposed feature that was turned away. To overrule that, pass it in `features`."""

    name: str
    reason: str
    feature: Feature | None = None  # None if it was malformed
