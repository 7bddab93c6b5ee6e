"""Opens a JSON file that carries the version of its format."""

import json
from pathlib import Path
from typing import TypeVar

import pydantic

from featopt.errors import InputError
from featopt.features.feature import first_problem

Stored = TypeVar("Stored", bound=pydantic.BaseModel)


def parse_versioned(path: Path, model: type[Stored], newest: int, subject: str) -> Stored:
    """Later versions have only added fields, with defaults, so one model reads them all."""
    try:
        stored = json.loads(path.read_bytes())
        if (version := stored["format_version"]) <= newest:
            return model.model_validate(stored | {"format_version": newest})
    except (OSError, ValueError, KeyError, TypeError) as error:
        problem = first_problem(error) if isinstance(error, pydantic.ValidationError) else error
        raise InputError(f"{subject} is damaged: {problem}") from None
    raise InputError(
        f"{subject} has format {version}, and this featopt reads up to {newest}. Upgrade featopt."
    )
