"""A grid as its TOML file gives it, and the cells that it comes to."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic

from featopt.bench.baselines import BASELINES, Baseline
from featopt.bench.mipro import MIPRO
from featopt.bench.peers import HypotheSAEs, SemAxis
from featopt.budget import Budget
from featopt.errors import InputError
from featopt.features.feature import first_problem
from featopt.job import METHODS, check_method
from featopt.search.base import Method, RememberingMethod

KINDS: dict[str, Any] = {
    **METHODS,
    **{each.name: each for each in (MIPRO, HypotheSAEs, SemAxis)},
    **BASELINES,
}
NO_MODEL = "-"

# A name is also a folder's.
_Name = Annotated[str, pydantic.Field(pattern=r"^\w[\w.+-]*$")]
_Seeds = Annotated[list[Annotated[int, pydantic.Field(ge=0)]], pydantic.Field(min_length=1)]
_Rows = Annotated[int, pydantic.Field(ge=10)]


class _Table(pydantic.BaseModel, frozen=True, extra="forbid"):
    pass


class ModelEntry(_Table, frozen=True):
    lm: str
    vllm: dict[str, Any] = {}


class DataEntry(_Table, frozen=True):
    task: str
    hub: str | None = None
    hub_options: dict[str, Any] = {}
    train: str = "train"  # a file or, on the hub, a split
    test: str | None = None
    text: str = "text"
    label: str = "label"
    groups: str | None = None
    kind: Literal["classification", "regression"] | None = None
    label_descriptions: dict[str, str] = {}
    encoding: str = "utf-8"
    sheet: str | None = None


class MethodEntry(_Table, frozen=True):
    method: str | None = None  # by default, the entry's own name
    settings: dict[str, Any] = {}
    reader: str | None = None
    effort: str | None = None
    memory_from: str | None = None
    seeds: _Seeds | None = None
    more_seeds: dict[str, _Seeds] = {}  # by data set
    data: list[str] | None = None
    models: list[str] | None = None


@dataclass(frozen=True)
class Cell:
    model: str
    data: str
    method: str
    seed: int

    @property
    def name(self) -> str:
        return f"{self.model}/{self.data}/{self.method}/{self.seed}"


class Grid(_Table, frozen=True):
    """docs/benchmarks.md explains each field."""

    models: dict[_Name, ModelEntry] = {}
    data: dict[_Name, DataEntry] = pydantic.Field(min_length=1)
    methods: dict[_Name, MethodEntry] = pydantic.Field(min_length=1)
    seeds: _Seeds = [0]
    train_rows: _Rows | None = None
    test_rows: _Rows | None = None
    balanced: bool = True
    effort: str = "standard"
    budget: Budget = Budget()
    judge: str | None = None
    cache: bool = False

    def cells(self) -> list[Cell]:
        """Model by model. A grid that stops early has then compared whole data sets."""
        cells = [
            Cell(model, data, method, seed)
            for data in self.data
            for method, entry in self.methods.items()
            if entry.data is None or data in entry.data
            for model in (entry.models or self.models if self.uses_lm(method) else [NO_MODEL])
            for seed in [*(entry.seeds or self.seeds), *entry.more_seeds.get(data, ())]
        ]
        models = [NO_MODEL, *self.models]
        return sorted(dict.fromkeys(cells), key=lambda x: (models.index(x.model), x.seed))

    def contender(self, method: str, **more_settings: Any) -> Method | Baseline:
        entry = self.methods[method]
        if (kind := (entry.method or method).lower()) not in KINDS:
            raise InputError(f"`method` must be one of {', '.join(KINDS)}, not {kind!r}.")
        return KINDS[kind](**entry.settings | more_settings)

    def effort_of(self, method: str) -> str:
        return (self.methods[method].effort or self.effort).lower()

    def uses_lm(self, method: str) -> bool:
        return isinstance(contender := self.contender(method), Method) or contender.uses_lm


def read_grid(path: Path) -> Grid:
    try:
        grid = Grid.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except pydantic.ValidationError as error:
        raise InputError(f"{path}: {first_problem(error)}") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}") from None
    for name, model in grid.models.items():
        if model.vllm and not model.lm.startswith("vllm:"):
            raise InputError(f"{path}: models.{name} has `vllm` flags, so its lm needs `vllm:`.")
    for name in grid.methods:
        try:
            _check_entry(grid, name)
        except InputError as error:
            raise InputError(f"{path}: methods.{name}: {error}") from None
    return grid


def _check_entry(grid: Grid, name: str) -> None:
    entry = grid.methods[name]
    try:
        contender = grid.contender(name)
    except pydantic.ValidationError as error:
        raise InputError(first_problem(error)) from None
    if isinstance(contender, Method):
        check_method(contender, grid.effort_of(name))
    elif entry.reader:
        raise InputError("A baseline has no features, and takes no `reader`.")
    if grid.uses_lm(name) and not grid.models:
        raise InputError("It needs a model, and the grid has no [models].")
    _check_known("data", [*(entry.data or ()), *entry.more_seeds], list(grid.data))
    _check_known("models", entry.models or [], list(grid.models))
    if entry.memory_from is None:
        return
    source = grid.methods.get(entry.memory_from)
    if source is None or source.memory_from:
        raise InputError("`memory_from` must name another entry, which has no memory itself.")
    if not all(isinstance(grid.contender(x), RememberingMethod) for x in (name, entry.memory_from)):
        raise InputError("Only pooled and autoqual have a memory.")


def _check_known(table: str, wanted: list[str], known: list[str]) -> None:
    if unknown := set(wanted) - set(known):
        raise InputError(f"[{table}] has no {min(unknown)!r}; it has {', '.join(known)}.")
