"""Opens JSON that carries the version of its format."""

import json
from pathlib import Path
from typing import Any, TypeVar

import pydantic

from featopt.errors import InputError, first_problem

Stored = TypeVar("Stored", bound=pydantic.BaseModel)


def parse_versioned(
    source: Path | dict[str, Any], model: type[Stored], newest: int, subject: str
) -> Stored:
    """Later versions have only added fields, with defaults, so one model reads them all."""
    try:
        stored = json.loads(source.read_bytes()) if isinstance(source, Path) else source
        if (version := stored["format_version"]) <= newest:
            return model.model_validate(stored | {"format_version": newest})
    except (OSError, ValueError, KeyError, TypeError) as error:
        problem = first_problem(error) if isinstance(error, pydantic.ValidationError) else error
        raise InputError(f"{subject} is damaged: {problem}") from None
    raise _too_new(version, newest, subject)


def check_version(version: int, newest: int, subject: str) -> None:
    if version > newest:
        raise _too_new(version, newest, subject)


def _too_new(version: int, newest: int, subject: str) -> InputError:
    return InputError(
        f"{subject} has format {version}, and this featopt reads up to {newest}. Upgrade featopt."
    )
