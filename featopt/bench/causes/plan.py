"""From the command's options to a grid, whose methods are the roles that a model can play."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pydantic

from featopt.bench.grid import Grid, ModelEntry, check_entry
from featopt.bench.machine import code_hash
from featopt.bench.record import cells_in
from featopt.bench.rows import DataEntry, Task, read_columns, train_and_test, truth_of
from featopt.bench.sets.catalogue import sets_with_causes
from featopt.bench.sets.folder import about_set, data_folder
from featopt.data.dataset import check_learnable
from featopt.data.holdout import check_holdout
from featopt.data.intake import training_data
from featopt.engines.vllm import PREFIX, parse_flags
from featopt.errors import InputError, first_problem
from featopt.pipeline.config import METHODS
from featopt.readers.entailment import EntailmentReader
from featopt.store.cache import digest

PROPOSER, READER, BOTH = ROLES = ("proposer", "reader", "both")
CEILING = "ceiling"  # the true statements, through the reader that every proposer gets
BENCHMARK = "benchmark"  # in a cell's setup: what all the cells of a folder share
TRAINING_TEXTS, SCORED_TEXTS = "training texts", "scored texts"

_MOST_VALIDATION_ROWS = 500


class CausesGrid(Grid, frozen=True):
    """It takes the first rows of each file, so that no change to featopt's sampling moves them."""

    traces_causes: ClassVar[bool] = True

    tune: bool = False  # the end of train.csv is scored, and test.csv is not opened
    shuffle: bool = False
    tier: str = "full"
    options: dict[str, Any]  # that its cells must share, besides the fields

    @property
    def is_for_tuning(self) -> bool:
        return self.tune

    @property
    def shared(self) -> dict[str, Any]:
        fields = {"tier", "tune", "shuffle", "train_rows", "test_rows", "effort"}
        return self.model_dump(include=fields) | self.options | {"code": code_hash()}

    def more_setup(self, task: Task) -> dict[str, Any]:
        texts = {TRAINING_TEXTS: digest(task.train.texts), SCORED_TEXTS: digest(task.test.texts)}
        return {BENCHMARK: self.shared, **texts}

    def check_folder(self, out: Path) -> None:
        """One leaderboard covers all its cells, so a run may add only models, sets and seeds."""
        for record in cells_in(out):
            before, now = record.setup.get(BENCHMARK, {}), self.shared
            changed = [name for name in now if before.get(name) != now[name]]
            if changed and record.outcome:
                raise InputError(
                    f"{out} holds cells that ran with other {', '.join(changed)}. Name another "
                    "folder; `featopt bench compare` takes the two."
                )

    def _load(self, entry: DataEntry, folder: Path) -> Task:
        notes: list[str] = []
        columns = read_columns(entry, entry.train, folder)
        rows = training_data(*columns, entry.kind, notes, exact_only=True)
        file = None if self.tune else entry.test
        if file:
            held = check_holdout(read_columns(entry, file, folder), rows, None, notes)
        else:
            start = len(rows) - min(len(rows) // 4, _MOST_VALIDATION_ROWS)
            rows, held = rows.take(range(start)), rows.take(range(start, len(rows)))
        train, test = train_and_test(rows, held, notes)
        train = train.take(range(len(train))[: self.train_rows])
        test = test.take(range(len(test))[: self.test_rows])
        if self.shuffle:
            train = replace(train, targets=np.random.default_rng(0).permutation(train.targets))
        check_learnable(train)
        truths = truth_of(entry, file, test, folder), truth_of(entry, None, train, folder)
        return Task(entry.task, entry.label_descriptions, train, test, notes, *truths)


def plan(
    models: dict[str, ModelEntry],
    sets: Sequence[str],
    data: Path | None,
    roles: Sequence[str] = ROLES,
    reader: str | None = EntailmentReader.kind,
    method: str = "pooled",
    settings: dict[str, Any] | None = None,
    options: dict[str, Any] | None = None,
    **fields: Any,
) -> CausesGrid:
    """A role that searches brings the cells that give its ceiling. `fields` are the grid's."""
    if unknown := set(roles) - set(ROLES):
        raise InputError(f"A role is one of {', '.join(ROLES)}, not {min(unknown)!r}.")
    if (method := method.lower()) not in METHODS:
        raise InputError(f"--method must be one of {', '.join(METHODS)}, not {method!r}.")
    for name in (sets := sets or sets_with_causes()):
        if not about_set(name, data_folder(data)).causes:
            raise InputError(f"The set {name} has no known causes.")
    search = {"method": method, "settings": settings or {}}
    statements = {"method": "statements", "settings": {"fit_rows": None}}
    statements |= {"effort": fields["effort"], "seeds": fields["seeds"][:1]}
    is_named = any(each.lm for each in models.values())
    entries = {
        CEILING: (PROPOSER in roles or not is_named, statements | {"reader": reader}),
        PROPOSER: (
            PROPOSER in roles or (BOTH in roles and not is_named),
            search | {"reader": reader},
        ),
        READER: (is_named and (READER in roles or BOTH in roles), statements),
        BOTH: (is_named and BOTH in roles, search),
    }
    fields |= {
        "models": models,
        "data": {name: DataEntry(set=name) for name in sets},
        "methods": {name: entry for name, (is_wanted, entry) in entries.items() if is_wanted},
        "options": search | {"reader": _without_address(reader)} | (options or {}),
    }
    try:
        grid = CausesGrid(**fields)
    except pydantic.ValidationError as error:
        raise InputError(first_problem(error)) from None
    for name in grid.methods:
        check_entry(grid, name)
    return grid


def named_models(given: Sequence[str], vllm_flags: str | None) -> dict[str, ModelEntry]:
    """Each is a model as `optimize` takes it, or NAME=MODEL."""
    models: dict[str, ModelEntry] = {}
    for each in given:
        parts = re.fullmatch(r"(?s)(?:([\w.+-]+)=)?(.*)", each.strip())
        assert parts is not None
        if not (source := parts[2]):
            raise InputError("--lm needs a model.")
        if (name := parts[1] or _name_of(source)) in models:
            raise InputError(f"Two models would be named {name}. Give each as NAME=MODEL.")
        flags = parse_flags(vllm_flags or "") if source.startswith(PREFIX) else {}
        if "model" in flags:
            raise InputError("Name the model in --lm, and not in --vllm-flags.")
        models[name] = ModelEntry(lm=source, vllm=flags)
    if vllm_flags and not any(each.vllm for each in models.values()):
        raise InputError("--vllm-flags needs a model that is named vllm:MODEL.")
    return models or {"default": ModelEntry()}


def _name_of(source: str) -> str:
    """The last part of its path or, for a server that names no model, its host and port."""
    address, _, model = source.removeprefix(PREFIX).partition("#")
    if "://" in address and not model:
        model = address.split("/")[2].rpartition("@")[2]
    return re.sub(r"[^\w.+-]+", "-", Path(model or address).name).lstrip(".+-") or "model"


def _without_address(reader: str | None) -> str | None:
    return "a server" if reader and "://" in reader else reader
