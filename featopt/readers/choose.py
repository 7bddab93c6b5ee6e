"""Which reader serves a model."""

import warnings
from typing import Any

import dspy

from featopt.engines.connect import ModelSource, connect
from featopt.errors import InputError
from featopt.readers.base import Reader, ReaderRecord
from featopt.readers.json_reader import JSONReader


def reopen_reader(fitted: ReaderRecord, source: "ModelSource | None" = None) -> Reader:
    """The reader of a saved result, on its own model or on `source`."""
    if source is None and fitted.source is None and dspy.settings.lm is None:
        raise InputError(
            f"This result was read by your own dspy.LM ({fitted.model}), which is not saved with "
            "it. Name a model: featopt.load(folder, reader=...), or --reader."
        )
    reader = JSONReader(connect(fitted.source if source is None else source))
    before, now = _comparable(fitted), _comparable(reader.record)
    if changed := [name for name in before if before[name] != now.get(name)]:
        differences = "; ".join(
            f"{name} was {before[name]}, is {now.get(name)}" for name in changed
        )
        warnings.warn(
            f"This result was fitted with another reader ({differences}). Values may differ, "
            "and the holdout score may not hold.",
            stacklevel=3,
        )
    return reader


def _comparable(record: ReaderRecord) -> dict[str, Any]:
    identity = record.identity or {"model": record.model}
    # A model that moved to another port is still the same reader.
    return {name: value for name, value in identity.items() if name != "address"}
