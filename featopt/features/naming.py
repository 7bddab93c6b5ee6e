"""Features as people and their programs give them: objects, JSON or bare statements."""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any

import pydantic

from featopt.errors import InputError, first_problem
from featopt.features.feature import Feature
from featopt.features.words import content_words

_NAME_WORDS = 4


def check_features(
    given: Iterable[Any], argument: str = "features", taken_names: Collection[str] = ()
) -> list[Feature]:
    if isinstance(given, Feature | dict | str):
        raise InputError(f"`{argument}` must be a list of Feature objects, but got a single item.")
    try:
        features = as_features(given, taken_names)
    except pydantic.ValidationError as error:
        raise InputError(f"One of `{argument}` is not valid: {first_problem(error)}") from None
    for name, count in Counter([*taken_names, *(each.name for each in features)]).items():
        if count > 1:
            raise InputError(f"{count} features are named {name!r}; each needs its own name.")
    return features


def as_features(given: Iterable[Any], taken_names: Collection[str]) -> list[Feature]:
    """A statement becomes a bool, with a name that is not taken."""
    features: list[Feature] = []
    for item in given:
        if isinstance(item, str):
            taken = [*taken_names, *(each.name for each in features)]
            item = {"name": unused_name(name_for(item), taken), "description": item}
        elif isinstance(item, pydantic.BaseModel):
            item = item.model_dump(include=set(Feature.model_fields))
        features.append(Feature.model_validate(item))
    return features


def name_for(statement: str) -> str:
    """A name made of the statement's own words, so that it cannot fail to fit."""
    words = [word for word in content_words(statement) if word.isascii() and word.isalpha()]
    words = [word for word in words if word != "else"]  # whose "someone" is already gone
    if words[:1] == ["how"]:  # "How clearly the text ..." says its degree next
        words = words[2:] or words
    return "_".join(list(dict.fromkeys(words))[:_NAME_WORDS]) or "feature"


def unused_name(wanted: str, taken: Collection[str]) -> str:
    names = (wanted, *(f"{wanted}_{number}" for number in range(2, len(taken) + 2)))
    return next(name for name in names if name not in taken)
