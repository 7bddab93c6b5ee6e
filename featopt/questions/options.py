"""What the questions share: `optimize`'s options, less those that the question itself sets."""

from collections.abc import Collection
from dataclasses import fields
from typing import Any

from featopt.api import run
from featopt.errors import InputError, NoFeatureError
from featopt.pipeline.config import Config
from featopt.result import Result

_SET_BY_THE_QUESTION = (
    "label_descriptions", "kind", "label_order", "tag_sep", "missing", "scoring", "controls",
    "time", "date_format", "focus",
)  # fmt: skip


def check_options(options: dict[str, Any], also_set: Collection[str] = ()) -> None:
    known = {each.name for each in fields(Config)} - {*_SET_BY_THE_QUESTION, *also_set}
    if unknown := sorted(set(options) - known):
        raise InputError(
            f"`{unknown[0]}` is no option here. These are: {', '.join(sorted(known))}."
        )
    if not isinstance(share := options.get("holdout", 0.5), float) or not 0 < share <= 0.5:
        raise InputError(
            "`holdout` must be a share up to 0.5, since only it can confirm a finding."
        )
    Config(**options)


def searched(texts: list[str], labels: Any, notes: list[str], **options: Any) -> Result | None:
    """None, with a note, if the search had no candidate at all."""
    try:
        return run(texts, labels, Config(missing="none", **options))
    except NoFeatureError as error:
        notes.append(str(error))
        return None
