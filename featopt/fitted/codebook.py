"""What a codebook carries beside its wordings, so that it gives the values of its source."""

from collections.abc import Mapping

import pydantic

from featopt.errors import InputError, first_problem
from featopt.evaluation.reliability import Reliability
from featopt.features.feature import Feature
from featopt.readers.base import ReaderRecord
from featopt.readers.surrogate import Surrogate
from featopt.store.cache import digest
from featopt.tables.codebook import Codebook


class Learned(pydantic.BaseModel, frozen=True):
    """A cell of the column `learned`."""

    format_version: int = pydantic.Field(default=1, le=1)
    wording: str  # a hash, which shows that the feature was reworded since
    windows: int | None = pydantic.Field(None, ge=1)
    passages_by: str | None = None  # the embedder that chooses them
    reliability: Reliability | None = None
    surrogate: Surrogate | None = None


def codebook_of(
    features: list[Feature],
    cuts: dict[str, float],
    reader: ReaderRecord | None,
    surrogates: Mapping[str, Surrogate],
    reliability: Mapping[str, Reliability],
) -> Codebook:
    identity = (reader and reader.identity) or {}
    learned = {
        each.name: Learned(
            wording=wording_of(each),
            windows=identity.get("windows"),
            passages_by=identity.get("embedder"),
            reliability=reliability.get(each.name),
            surrogate=surrogates.get(each.name),
        ).model_dump_json(exclude_none=True)
        for each in features
        if each.name in cuts
    }
    return Codebook(features, cuts, reader.name if reader else "", learned)


def still_valid(
    book: Codebook, reader: str, embedder: str | None, notes: list[str]
) -> tuple[dict[str, float], dict[str, Learned]]:
    """The cuts, and all else that was learned, where it suits these models and wordings."""
    if book.reader not in ("", reader):
        notes.append(
            f"The codebook's cuts suit {book.reader}, so they were set anew on these texts. To "
            "keep them, name that model as the reader."
        )
        return {}, {}
    cuts, learned = dict(book.cuts), {}
    for feature in (each for each in book.features if each.name in book.learned):
        own = _parsed(book.learned[feature.name], feature.name)
        needed = own.surrogate.embedder if own.surrogate else own.passages_by
        if own.wording != wording_of(feature):
            notes.append(f"{feature.name} was reworded, so its cut was set anew on these texts.")
        elif needed not in (None, embedder):
            notes.append(
                f"The codebook's {feature.name} suits the embedder {needed}, so its cut was set "
                "anew on these texts. To keep it, name that model as the embedder."
            )
        else:
            learned[feature.name] = own
            continue
        del cuts[feature.name]
    return cuts, learned


def wording_of(feature: Feature) -> str:
    return digest(feature.question, feature.description, feature.boundaries)[:16]


def _parsed(cell: str, name: str) -> Learned:
    try:
        return Learned.model_validate_json(cell)
    except pydantic.ValidationError as error:
        raise InputError(
            f"The codebook's `learned` for {name} is damaged, or of a newer featopt "
            f"({first_problem(error)}). Empty its `cut`, and it is learned again."
        ) from None
