"""A grid as its TOML file gives it, and the cells that it comes to."""

import re
import tomllib
from dataclasses import dataclass, fields, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, ClassVar

import pydantic

from featopt.bench.baselines import BASELINES, Baseline
from featopt.bench.mipro import MIPRO
from featopt.bench.peers import HypotheSAEs, Peer, SemAxis
from featopt.bench.rows import DataEntry, Task, load_task
from featopt.bench.statements import Statements
from featopt.errors import InputError, first_problem
from featopt.pipeline.config import METHODS, check_method
from featopt.pipeline.options import Options
from featopt.runtime.budget import Budget
from featopt.search.base import Method, RememberingMethod

KINDS: dict[str, Any] = {
    **METHODS,
    **{each.name: each for each in (MIPRO, HypotheSAEs, SemAxis)},
    **BASELINES,
    "statements": Statements,
}
NO_MODEL = "-"

_OPEN_OPTIONS = {each.name for each in fields(Options)} - {
    "task", "method", "effort", "lm", "reader", "label_descriptions", "kind", "holdout", "budget",
    "seed",
}  # fmt: skip
_NOT_EMPTY = pydantic.Field(min_length=1)
# A name is also a folder's.
_Name = Annotated[str, pydantic.Field(pattern=r"^\w[\w.+-]*$")]
_Seeds = Annotated[list[Annotated[int, pydantic.Field(ge=0, lt=2**32)]], _NOT_EMPTY]
_Rows = Annotated[int, pydantic.Field(ge=10)]


class _Table(pydantic.BaseModel, frozen=True, extra="forbid"):
    pass


class ModelEntry(_Table, frozen=True):
    lm: str | None = None  # by default, that of `optimize`
    vllm: dict[str, Any] = {}


class MethodEntry(_Table, frozen=True):
    method: str | None = None  # by default, the entry's own name
    settings: dict[str, Any] = {}
    options: dict[str, Any] = {}  # those of `optimize` that the grid does not set itself
    reader: str | None = None
    effort: str | None = None
    memory_from: str | None = None
    seeds: _Seeds | None = None
    more_seeds: dict[str, _Seeds] = {}  # by data set
    data: Annotated[list[str], _NOT_EMPTY] | None = None
    models: Annotated[list[str], _NOT_EMPTY] | None = None


@dataclass(frozen=True)
class Cell:
    model: str
    data: str
    method: str
    seed: int

    @property
    def name(self) -> str:
        return f"{self.model}/{self.data}/{self.method}/{self.seed}"

    def matches(self, pattern: str) -> bool:
        return fnmatchcase(self.name, pattern) or fnmatchcase(self.name, f"{pattern.rstrip('/')}/*")


class Grid(_Table, frozen=True):
    """docs/how-to/benchmarks.md explains each field."""

    traces_causes: ClassVar[bool] = False  # in place of rating each list and checking it for leaks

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

    def matching(self, patterns: list[str]) -> list[Cell]:
        """With no pattern, all the cells."""
        cells = self.cells()
        for pattern in patterns:
            if not any(cell.matches(pattern) for cell in cells):
                raise InputError(f"No cell matches {pattern!r}. One is named {cells[0].name}.")
        return [cell for cell in cells if any(map(cell.matches, patterns or ["*"]))]

    def contender(self, method: str, memory: Path = Path()) -> Method | Baseline | Statements:
        """`memory` is the folder for an entry with `memory_from`."""
        entry = self.methods[method]
        if (kind := (entry.method or method).lower()) not in KINDS:
            raise InputError(f"`method` must be one of {', '.join(KINDS)}, not {kind!r}.")
        return KINDS[kind](**entry.settings | ({"memory": memory} if entry.memory_from else {}))

    def remembered_by(self, cell: Cell) -> list[Cell]:
        """The cells whose results make this one's memory."""
        if (source := self.methods[cell.method].memory_from) is None:
            return []
        wanted = {replace(cell, method=source, data=x) for x in self.data if x != cell.data}
        return [each for each in self.cells() if each in wanted]

    def task(self, name: str, data: Path | None, beside: Path = Path()) -> Task:
        """Its files are under `data`, or else `beside` the grid."""
        try:
            return self._load(self.data[name].as_files(data), data or beside)
        except InputError as error:
            raise InputError(f"data.{name}: {error}") from None

    def _load(self, entry: DataEntry, folder: Path) -> Task:
        return load_task(entry, folder, self.train_rows, self.test_rows, self.balanced)

    @property
    def is_for_tuning(self) -> bool:
        return False

    def more_setup(self, task: Task) -> dict[str, Any]:
        """What else decides a cell's outcome."""
        return {}

    def effort_of(self, method: str) -> str:
        """A reader on its own reads whole texts, unless its entry says otherwise."""
        usual = "standard" if isinstance(self.contender(method), Statements) else self.effort
        return (self.methods[method].effort or usual).lower()

    def uses_lm(self, method: str) -> bool:
        if isinstance(contender := self.contender(method), Statements):
            return self.methods[method].reader is None
        return isinstance(contender, Method) or contender.uses_lm


def read_grid(path: Path) -> Grid:
    try:
        grid = Grid.model_validate(tomllib.loads(content := path.read_text("utf-8-sig")))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except pydantic.ValidationError as error:
        is_dotted = re.search(r"(?m)^\s*\[\w+\.[\w+-]*\d\.\d", content)
        hint = '. A name with a dot needs quotes, as in [models."a-1.5b"].' if is_dotted else ""
        raise InputError(f"{path}: {first_problem(error)}{hint}") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}") from None
    for name, model in grid.models.items():
        if model.vllm and not (model.lm or "").startswith("vllm:"):
            raise InputError(f"{path}: models.{name} has `vllm` flags, so its lm needs `vllm:`.")
        if "model" in model.vllm:
            raise InputError(f"{path}: models.{name} must name its model in `lm`, not in `vllm`.")
    if grid.judge and grid.judge.startswith("vllm:"):
        raise InputError(f"{path}: `judge` would start a second vLLM. Name a running server.")
    for name in grid.methods:
        try:
            check_entry(grid, name)
        except InputError as error:
            raise InputError(f"{path}: methods.{name}: {error}") from None
    for cell in grid.cells():
        if (source := grid.methods[cell.method].memory_from) and not grid.remembered_by(cell):
            raise InputError(
                f"{path}: {cell.name} has nothing to remember. {source} must also run on another "
                "data set, with that model and seed."
            )
    return grid


def check_entry(grid: Grid, name: str) -> None:
    entry = grid.methods[name]
    if "memory" in entry.settings:
        raise InputError("In one `memory`, a seed would learn from the last. Use `memory_from`.")
    if entry.memory_from:
        _check_memory(grid, [name, entry.memory_from])
    try:
        contender = grid.contender(name)
    except pydantic.ValidationError as error:
        raise InputError(first_problem(error)) from None
    if not isinstance(contender, Baseline):
        method = contender.method if isinstance(contender, Statements) else contender
        check_method(method, grid.effort_of(name))
    if wrong := entry.options.keys() - (_OPEN_OPTIONS if isinstance(contender, Method) else set()):
        raise InputError(f"`options` cannot set {min(wrong)!r} for this entry.")
    if entry.reader and isinstance(contender, Baseline):
        raise InputError("A baseline has no features, and takes no `reader`.")
    if isinstance(contender, Peer) and grid.budget.tokens:
        raise InputError("A budget of tokens cannot hold a peer, which sends its own requests.")
    if grid.uses_lm(name) and not grid.models:
        raise InputError("It needs a model, and the grid has no [models].")
    _check_known("[data]", entry.data or [], list(grid.data))
    _check_known("This entry's data", list(entry.more_seeds), entry.data or list(grid.data))
    _check_known("[models]", entry.models or [], list(grid.models))


def _check_memory(grid: Grid, names: list[str]) -> None:
    """`names` are those of an entry and of its `memory_from`."""
    source = grid.methods.get(names[1])
    if source is None or source.memory_from:
        raise InputError("`memory_from` must name another entry, which has no memory itself.")
    kinds = (KINDS.get((grid.methods[x].method or x).lower(), object) for x in names)
    if not all(issubclass(kind, RememberingMethod) for kind in kinds):
        raise InputError("Only pooled and autoqual have a memory.")


def _check_known(table: str, wanted: list[str], known: list[str]) -> None:
    if unknown := set(wanted) - set(known):
        raise InputError(f"{table} has no {min(unknown)!r}; it has {', '.join(known)}.")
