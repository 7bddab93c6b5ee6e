"""What a method is given, and what it hands back."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, cast

import dspy
import numpy as np
import pydantic

from featopt.data.dataset import Dataset
from featopt.data.fields import scope_of
from featopt.data.splits import RowPlan, Splits
from featopt.data.task import FEW_LABELS, TaskSpec, label_questions
from featopt.engines.helper_models import DEFAULT_ENCODER, Embedder
from featopt.errors import BadReplyError, InputError, first_problem
from featopt.features.encoding import is_scored
from featopt.features.feature import Feature, Rejection
from featopt.modules.autoqual.hypotheses import PersonaLister
from featopt.modules.role import Role
from featopt.readers.entailment import chars_read
from featopt.readers.shortlist import NEAREST, ShortlistReader
from featopt.readers.value_source import ValueSource
from featopt.runtime.cost import Workload
from featopt.search.evaluator import Evaluator
from featopt.search.exclusions import Exclusions
from featopt.store.memory import Experience
from featopt.targets.labels import Label

_SHORT_TEXT_CHARS = 200
_MIN_ROWS = {
    "select_rows": 32,
    "screen_rows": 24,
    "error_rows": 0,
    "fit_rows": 32,
    "holdout_rows": 30,
}


@dataclass
class Best:
    """A search sets this, to be asked for its outcome if it must stop. It may try to read more,
    but must then settle for the values that are known. None if it has nothing yet."""

    so_far: Callable[[], "Discovery | None"] = lambda: None


@dataclass(frozen=True)
class Problem:
    """All that a search may see. The holdout is not in it."""

    spec: TaskSpec
    propose: Dataset
    select: Dataset
    final: Dataset  # the rows of the final model: the select rows, and more
    evaluator: Evaluator
    embed: Embedder | None
    recalled: list[Experience]  # similar tasks, from the user's memory
    lms: Mapping[str, dspy.BaseLM]  # by role
    seed: int
    earlier: "Discovery | None" = None  # a finished search on these rows, to go on from
    best: Best = field(default_factory=Best)
    _shortlisted: dict[tuple[object, ...], ValueSource] = field(default_factory=dict)

    @property
    def task(self) -> str:
        """For prompts."""
        return self.spec.task + self.spec.steering

    @property
    def values(self) -> ValueSource:
        return self.evaluator.values

    @property
    def notes(self) -> list[str]:
        """For the user; a search may add to them."""
        return self.evaluator.notes

    @property
    def required(self) -> list[Feature]:
        return self.spec.required

    @property
    def label_features(self) -> list[Feature]:
        """They ask a reader for each label itself. None if there are many."""
        return label_questions(self.spec.label_wordings)

    @property
    def exclusions(self) -> Exclusions:
        return Exclusions(
            self.spec.avoid, self.spec.dropped, self.select.texts, self.values, self.notes
        )

    @property
    def needs_statements(self) -> bool:
        """Whether the reader can only judge statements true or false."""
        return self.values.reader.types == {"bool"}

    def plain(self, feature: Feature) -> Feature:
        """Without its field, as it is read on a passage."""
        return scope_of(feature, self.spec.fields)[1]

    @cached_property
    def drafted(self) -> "Problem":
        """The same, read by the reader's cheaper form."""
        draft = self.evaluator.draft
        return self if draft is self.evaluator else replace(self, evaluator=draft)

    def shortlists(self, features: Sequence[Feature]) -> bool:
        """Among many classes, features are topics, and a text has few of them."""
        is_long = sum(map(is_scored, features)) > 2 * NEAREST + len(self.required)
        has_many_classes = len(self.select.target.classes) > FEW_LABELS
        return is_long and has_many_classes and self.needs_statements and self.embed is not None

    def shortlisted(self, features: Sequence[Feature]) -> "Problem":
        """The same, with each text read only for those of the features that could hold."""
        if not self.shortlists(features):
            return self
        found = [x.description for x in features if is_scored(x) and x not in self.required]
        if (key := (self.values, *found)) not in self._shortlisted:  # lest a value be read twice
            reader = ShortlistReader(self.values.reader, cast(Embedder, self.embed), found)
            self._shortlisted[key] = self.values.beside(reader)
        return replace(self, evaluator=replace(self.evaluator, values=self._shortlisted[key]))

    def personas(self, role: Role, count: int) -> list[str]:
        """Experts for this task, each in a line."""
        if not count:
            return []
        try:
            with role.active():
                listed = PersonaLister(count)(task=self.task).personas
        except BadReplyError as error:
            self.notes.append(f"No personas were used. {error}")
            return []
        return list(dict.fromkeys(map(str, listed)))

    def sampling_seed(self, trial: int) -> int:
        """Each trial samples afresh, and the same way in every run with this seed."""
        return int(np.random.default_rng([self.seed, trial]).integers(2**31))


class Trial(pydantic.BaseModel, frozen=True):
    """One proposal and how it scored on the select rows."""

    stage: str
    source: str = ""  # of its candidates, in the pooled search
    instruction: int = 0  # its place in Discovery.instructions
    example_set: int = 0
    features: list[Feature] = []
    score: float | None = None
    interpretability: float | None = None
    objective: float | None = None
    feedback: str = ""
    failure: str = ""

    @property
    def pair(self) -> tuple[int, int]:
        return self.instruction, self.example_set


class Stability(pydantic.BaseModel, frozen=True):
    """How sure a feature's place in the list is."""

    frequency: float  # of resamples that choose it or one of its equivalents
    equivalents: list[str]  # the definitions of candidates with much the same values


class Standing(pydantic.BaseModel, frozen=True):
    """Of a candidate that is not on the list. Its figures are rough, since few texts were read."""

    reason: str
    share: float | None = None
    output: int | None = None
    effect: float | None = None  # on that output, in its own points


class Discovery(pydantic.BaseModel, frozen=True):
    features: list[Feature]
    candidates: list[Feature] = []  # all that the features were chosen from
    instruction: str = ""
    examples: list[tuple[str, Label]] = []
    instructions: list[str] = [""]
    example_sets: list[
        list[int]
    ] = []  # places among the propose rows, and then the other searched ones
    trials: list[Trial]
    rejected: list[Rejection]
    stop_reason: str = "completed"
    stability: dict[str, Stability] = {}  # by feature name
    standings: dict[str, Standing] = {}  # by description


def by_effort(efforts: Sequence[str], **settings: Sequence[Any]) -> dict[str, dict[str, Any]]:
    """Each effort's settings, from a table with a row per setting and a column per effort."""
    return {
        effort: {name: row[column] for name, row in settings.items()}
        for column, effort in enumerate(efforts)
    }


def share_of_rows(effort: str, texts: Sequence[str]) -> float:
    """Quick stays quick on long texts by reading fewer of them."""
    return min(1, max(_SHORT_TEXT_CHARS / chars_read(texts), 1 / 3)) if effort == "quick" else 1


def _path_of(given: Any) -> Any:
    return os.fspath(given) if isinstance(given, os.PathLike) else given


def from_effort(**limits: Any) -> Any:
    """Declare a setting that is None until `at_effort` fills it in."""
    return pydantic.Field(None, **limits)


class Method(pydantic.BaseModel, ABC, frozen=True, extra="forbid"):
    """A method's settings. Those left at None take their value from the effort."""

    name: ClassVar[str]
    efforts: ClassVar[Mapping[str, Mapping[str, Any]]]
    roles: ClassVar[tuple[str, ...]] = ("proposer", "scorer", "reflector")
    needs_chat_reader: ClassVar[bool] = False
    serves_any_rows: ClassVar[bool] = False  # pairs, tags, controls, weights and a focus
    has_surrogates: ClassVar[bool] = False  # a published method's values are its reader's own
    unused: ClassVar[Mapping[str, str]] = {}  # shared settings that it has no use for, and why

    reading: str  # the kind of reader that a chat model becomes
    proposer_lm: Any = pydantic.Field(None, exclude=True)
    scorer_lm: Any = pydantic.Field(None, exclude=True)
    reflector_lm: Any = pydantic.Field(None, exclude=True)
    student: Any = pydantic.Field(None, exclude=True)  # an OwnProposer, from DatasetOptimizer
    proposer_thinking: bool = False
    scorer_thinking: bool = False
    reflector_thinking: bool = False

    n_features: int = from_effort(ge=1)
    select_rows: int = from_effort(ge=10)
    fit_rows: int = from_effort(ge=10)
    holdout_rows: int = from_effort(ge=10)
    reasoning_chars: int = from_effort(ge=80)
    windows: int = from_effort(ge=1)
    score_weight: float = pydantic.Field(0.75, ge=0, le=1)
    encoder: Literal["frozen", "trained"] | None = None
    encoder_model: Annotated[str, pydantic.BeforeValidator(_path_of)] = DEFAULT_ENCODER

    def __init__(self, **settings: Any) -> None:
        try:
            super().__init__(**settings)
        except pydantic.ValidationError as error:
            raise InputError(f"{type(self).__name__}: {first_problem(error)}") from None

    def __setstate__(self, state: dict[Any, Any]) -> None:
        """An older pickle lacks the newer settings."""
        defaults = {name: each.default for name, each in type(self).model_fields.items()}
        super().__setstate__(state | {"__dict__": defaults | state["__dict__"]})

    def at_effort(
        self, effort: str, n_features: int | None, texts: Sequence[str], n_classes: int = 0
    ) -> Self:
        """A copy with every open setting filled in."""
        defaults = self.defaults(effort, texts)
        filled = {name: value for name, value in defaults.items() if getattr(self, name) is None}
        if n_features is not None:
            filled["n_features"] = n_features
        return self.model_copy(update=filled)

    def with_fewer_rows(self, splits: Splits, share: float) -> Self:
        """A copy that reads about this share of the rows, down to the fewest that make sense."""
        now = {"select_rows": splits.select, "fit_rows": splits.fit, "holdout_rows": splits.holdout}
        sizes = {name: getattr(self, name) for name in _MIN_ROWS if hasattr(self, name)}
        sizes |= {name: min(len(part), sizes[name]) for name, part in now.items() if part}
        fewer = {x: min(n, max(round(n * share), _MIN_ROWS[x])) for x, n in sizes.items()}
        return self.model_copy(update=fewer)

    def defaults(self, effort: str, texts: Sequence[str]) -> Mapping[str, Any]:
        return self.efforts[effort]

    def role(self, name: str, problem: Problem) -> Role:
        return Role(problem.lms[name], getattr(self, f"{name}_thinking"))

    @abstractmethod
    def row_plan(self, n_strata: int) -> RowPlan: ...

    @abstractmethod
    def workload(self, splits: Splits, n_labels: int) -> Workload:
        """A forecast. `n_labels` counts the classes, or a score's two ends."""

    def for_more_rounds(self, rounds: int) -> Self:
        """The settings with which `search` goes on from `Problem.earlier`."""
        raise InputError(f"A search by {self.name} cannot be continued.")

    @abstractmethod
    def search(self, problem: Problem) -> Discovery: ...


class RememberingMethod(Method, frozen=True):
    """A method that can start from what similar tasks found."""

    memory: Annotated[Path | None, pydantic.BeforeValidator(_path_of)] = pydantic.Field(
        None, exclude=True
    )
    recalled_tasks: int = from_effort(ge=0)
