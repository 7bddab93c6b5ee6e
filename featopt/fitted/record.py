"""All that result.json holds, and the version of its format."""

import json
from collections.abc import Iterable, Sequence
from typing import Any, Self

import pandas as pd
import pydantic

from featopt.data.controls import Control
from featopt.data.sentences import Span
from featopt.data.task import TaskSpec
from featopt.errors import InputError
from featopt.evaluation.analysis import Analysis
from featopt.evaluation.holdout import Holdout
from featopt.evaluation.importance import Contrast, Importance
from featopt.evaluation.linear import LinearModel
from featopt.evaluation.reliability import Reliability
from featopt.evaluation.review import Review
from featopt.features.encoding import DEFAULT_CUT, all_columns, apply_cuts
from featopt.features.feature import Feature
from featopt.readers.base import ReaderRecord
from featopt.readers.distilled import DistilledRecord
from featopt.readers.surrogate import Surrogate
from featopt.runtime.cost import Cost
from featopt.search.base import Discovery
from featopt.targets.base import Target
from featopt.targets.labels import Label
from featopt.targets.registry import TARGETS

FORMAT_VERSION = 7

_NOT_IN_SUMMARY = (
    "model", "hybrid", "importance", "contrasts", "rationales", "text_column", "brief", "call",
    "read_together", "versus_column", "earlier_reviews", "surrogates",
)  # fmt: skip


class HybridRecord(pydantic.BaseModel, frozen=True):
    encoder: str
    revision: str
    is_trained: bool  # if so, its weights are a file of the folder
    model: LinearModel  # over the features' columns, and then the encoder's


class RunRecord(pydantic.BaseModel, frozen=True):
    """The content of result.json."""

    format_version: int = FORMAT_VERSION
    task: str
    classes: list[Label]
    method: str
    effort: str
    settings: dict[str, Any]
    seed: int
    models: dict[str, str]  # by role
    reader: ReaderRecord
    rows: dict[str, int]  # by part
    discovery: Discovery
    model: LinearModel
    hybrid: HybridRecord | None = None
    distilled: DistilledRecord | None = None  # if so, it reads in place of the reader
    importance: dict[str, Importance]
    holdout: Holdout | None
    cost: Cost
    notes: list[str]
    text_column: str | None = None  # set by the command line, for its later commands
    versus_column: str | None = None  # likewise: a pair's second text
    brief: TaskSpec | None = None
    call: dict[str, Any] = {}  # what decided the outcome, with the data as hashes
    sources: dict[str, str | None] = {}  # open each role's model again
    helpers: dict[str, str] = {}  # the judge and the embedder, or "none"; from format 5
    edits: list[str] = []  # in words
    # After an edit, the lists of features that a joint reader is asked for, dropped ones included.
    read_together: list[list[Feature]] = []
    # The raw score above which a text has a feature. None up to format 3, where that score was
    # itself the value.
    cuts: dict[str, float] | None = None
    surrogates: dict[str, Surrogate] = {}  # by feature; from format 7
    reliability: dict[str, Reliability] = {}
    contrasts: dict[str, Contrast] = {}
    rationales: dict[str, dict[int, Span]] = {}  # by feature, and then by position in the input
    reviews: dict[str, Review] = {}  # by column
    earlier_reviews: list[Review] = []  # that this result had, until an edit or another review
    analysis: Analysis = Analysis()

    def check_whole(self, stored_columns: Iterable[str]) -> None:
        """Raises a ValueError if its parts do not fit each other, as after an edit by hand."""
        features, model = self.discovery.features, self.model
        if (columns := all_columns(features)) != list(stored_columns):
            raise ValueError("its features are not those of its stored values")
        if {len(x) for x in (model.means, model.scales, *model.weights)} != {len(columns)}:
            raise ValueError("its model does not fit its features")
        if model.kind not in TARGETS:
            raise ValueError(f"it has labels of the unknown kind {model.kind!r}")
        if not len(model.weights) == len(model.intercepts) == len(self.target.output_names):
            raise ValueError("its model does not fit its classes")
        if len(set(self.classes)) < len(self.classes) or self.classes != self.call.get(
            "classes", self.classes
        ):
            raise ValueError("its classes are not those that it was fitted on")
        if set(self.importance) != {each.name for each in features}:
            raise ValueError("its figures do not fit its features")

    @property
    def target(self) -> Target:
        return TARGETS[self.model.kind](self.classes)

    @property
    def class_shares(self) -> list[float]:
        return self.brief.class_shares if self.brief else []

    @property
    def controls(self) -> list[Control]:
        return self.brief.controls if self.brief else []

    @property
    def focus(self) -> int | None:
        return self.brief.focus if self.brief else None

    @property
    def fields(self) -> list[str]:
        return self.brief.fields if self.brief else []

    @property
    def has_users_work(self) -> bool:
        """Whether running its call again would lose something."""
        return bool(self.edits or self.reviews)

    def has_work_of(self, other: "RunRecord") -> bool:
        """Whether it comes from a result that had all of the other's edits and answers."""
        reviews = [*self.reviews.values(), *self.earlier_reviews]
        has_reviews = all(each in reviews for each in other.reviews.values())
        return has_reviews and self.edits[: len(other.edits)] == other.edits

    def with_reviews(self, reviews: dict[str, Review]) -> Self:
        gone = [each for each in self.reviews.values() if each not in reviews.values()]
        changed = {"reviews": reviews, "earlier_reviews": self.earlier_reviews + gone}
        return self.model_copy(update=changed)

    def without_rows(self) -> Self:
        """Nor the texts that the proposer saw."""
        return self.model_copy(
            update={"discovery": self.discovery.model_copy(update={"examples": []})}
        )

    def mark_of(self, feature: str) -> str:
        """What stands beside its figures if they are in doubt."""
        return self.reliability[feature].mark if feature in self.reliability else ""

    def cut_of(self, column: str) -> float:
        return (self.cuts or {}).get(column, DEFAULT_CUT)

    def values_of(self, raw: pd.DataFrame, features: list[Feature] | None = None) -> pd.DataFrame:
        if self.cuts is None:
            return raw
        return apply_cuts(features or self.discovery.features, raw, self.cuts)

    def columns_of_texts(self, named: str | Sequence[str] | None) -> list[str]:
        """One, or one for each field, in their order."""
        columns = [named] if isinstance(named, str) else list(named or ())
        if columns and len(columns) != (count := len(self.fields) or 1):
            wanted = f"the fields {', '.join(self.fields)}" if self.fields else "one text a row"
            raise InputError(f"This result reads {wanted}, so name {count}, not {len(columns)}.")
        return columns or self.fields or [self.text_column or "text"]

    def summary(self) -> dict[str, Any]:
        """The content of summary.json: the outcome, without any example text."""
        whole = json.loads(self.model_dump_json())
        discovery = whole.pop("discovery")
        for name in _NOT_IN_SUMMARY:
            del whole[name]
        return whole | {name: discovery[name] for name in ("features", "rejected", "stop_reason")}
