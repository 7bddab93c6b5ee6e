"""Applies a result on many machines, with Ray Data."""

import importlib.util
import os
import sys
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
import pyarrow

from featopt.data.columns import as_cells
from featopt.data.fields import field_name
from featopt.data.texts import as_fields, as_texts
from featopt.engines.trust import allow, check_allowed
from featopt.engines.vllm import PREFIX, VLLM
from featopt.errors import FeatoptError, InputError, ModelError
from featopt.features.encoding import all_columns, typed_table
from featopt.fitted.state import State, state_from_json
from featopt.readers.choose import NAMING_A_READER
from featopt.runtime import progress

_BLOCK_ROWS = 1000  # what a dead worker's successor reads again, and the least share of the work
_ACTORS_FOR_SERVERS = 4  # each keeps 32 requests in flight at every replica
_PART, _ROW, _TEXT = "Part", "Row", "Text"  # no feature's name has a capital


def is_ray_dataset(given: Any) -> bool:
    return "ray.data" in sys.modules and isinstance(given, sys.modules["ray.data"].Dataset)


def transform_dataset(
    state: State,
    dataset: Any,
    named: str | Sequence[str] | None,
    typed: bool,
    ray_options: Mapping[str, Any] | None,
) -> Any:
    """The dataset's own columns stay, since Ray does not keep the order of rows."""
    columns = dataset.columns() or []
    spellings = {field_name(each): each for each in columns} if state.record.fields else {}
    wanted = [_TEXT] if named == _TEXT else state.record.columns_of_texts(named)
    text = [each if each in columns else spellings.get(each, each) for each in wanted]
    if columns and (absent := [each for each in text if each not in columns]):
        raise InputError(f"The dataset has no column {absent[0]!r}, only {', '.join(columns)}.")
    added = [each.name for each in state.features] if typed else all_columns(state.features)
    if taken := [name for name in added if name in columns]:
        raise InputError(f"The dataset already has a column named {taken[0]!r}. Rename it.")
    server = _managed_server(state)
    make_server = server.for_other_machines() if server else None
    return dataset.repartition(target_num_rows_per_block=_BLOCK_ROWS).map_batches(
        _Worker,
        fn_constructor_args=(_for_workers(state), text, typed, make_server),
        batch_format="pyarrow",
        batch_size=_BLOCK_ROWS,
        **_placement(state, server.n_gpus if server else 1) | dict(ray_options or {}),
    )


@dataclass(frozen=True)
class Cluster:
    address: str
    workers: int | None = None

    def read(
        self, state: State, chunks: Iterable[tuple[str, list[str]]]
    ) -> Iterator[tuple[str, pd.DataFrame]]:
        """Each named chunk's values, as soon as it is whole."""
        ray = self._connected()
        sizes, blocks = {}, []
        for name, texts in chunks:
            if name not in sizes:
                sizes[name] = len(texts)
                rows = {_PART: [name] * len(texts), _ROW: range(len(texts)), _TEXT: texts}
                blocks.append(ray.put(pyarrow.table(rows)))  # Ray spills to disk what does not fit
        if not blocks:
            return
        options = {"compute": ray.data.ActorPoolStrategy(size=self.workers)} if self.workers else {}
        read = transform_dataset(state, ray.data.from_arrow_refs(blocks), _TEXT, False, options)
        begun: defaultdict[str, list[pd.DataFrame]] = defaultdict(list)
        n_incomplete = 0
        try:
            for batch in read.iter_batches(batch_size=None, batch_format="pyarrow"):
                for name, rows in batch.drop_columns(_TEXT).to_pandas().groupby(_PART):
                    begun[name].append(rows)
                    if sum(map(len, begun[name])) == sizes[name]:
                        whole = pd.concat(begun.pop(name)).sort_values(_ROW)
                        values = whole[all_columns(state.features)]
                        n_incomplete += values.isna().any(axis=1).sum()
                        yield name, values
        except ray.exceptions.RayError as error:
            reason = str(error).strip().rpartition("\n")[2]
            raise FeatoptError(f"A worker failed, and what was read is kept. {reason}") from error
        if n_incomplete:
            warnings.warn(f"Rows with a missing value: {n_incomplete:,}.", stacklevel=2)

    def _connected(self) -> Any:
        if not importlib.util.find_spec("ray"):
            raise InputError(
                'A cluster needs the `ray` extra: in a checkout, pip install ".[ray]".'
            )
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        import ray.data

        try:
            if not ray.is_initialized():
                ray.init(self.address, logging_level="error")
        except (ConnectionError, ValueError) as error:
            raise InputError(f"Cannot join a Ray cluster at {self.address}: {error}") from None
        return ray


def cluster_at(address: str | None, workers: int | None) -> Cluster | None:
    if workers and not address:
        raise InputError("--workers needs a cluster. Name one with --ray.")
    return Cluster(address, workers) if address else None


class _Worker:
    """An actor, which opens the model once."""

    def __init__(
        self,
        stored: dict[str, Any],
        text: list[str],
        typed: bool,
        make_server: Callable[[], VLLM] | None,
    ) -> None:
        state = state_from_json(stored, make_server() if make_server else None)
        self._state = replace(state, read_all=stored["read_all"])
        self._text, self._typed = text, typed
        if self._state.needs_reader:
            allow(self._state.record.reader.source)  # the job's own process has checked it

    def __call__(self, batch: pyarrow.Table) -> pyarrow.Table:
        with progress.display(verbose=False):
            fields = self._state.record.fields
            columns = [as_cells(batch[name], name) for name in self._text]
            given = as_fields(columns, fields[: len(columns)])
            values, problems = self._state.read(as_texts(given, self._text[0], fields))
        for problem in problems:
            warnings.warn(problem, stacklevel=1)
        if self._typed:
            values = typed_table(self._state.features, values)
        for name, column in values.items():
            batch = batch.append_column(name, pyarrow.array(column))
        return batch


def _for_workers(state: State) -> dict[str, Any]:
    reader, stored = state.reader.record, state.as_json()
    if state.needs_reader and reader.source is None:
        raise InputError(
            "Your own dspy.LM cannot be sent to a cluster. Name a model or a server: "
            "featopt.load(folder, reader=...)."
        )
    if state.needs_reader:
        check_allowed(reader.source, NAMING_A_READER)
    changed: Any = {"reader": reader.model_dump()} | (
        {} if state.surrogates else {"surrogates": {}}
    )
    return stored | {"record": stored["record"] | changed, "read_all": state.read_all}


def _managed_server(state: State) -> VLLM | None:
    """The reader's, with the flags that the user gave. Those of a stored result are never run."""
    if state.needs_reader and (state.reader.record.source or "").startswith(PREFIX):
        with suppress(ModelError):  # only the workers have vLLM
            return next((x for x in state.reader().models if isinstance(x, VLLM)), None)
    return None


def _placement(state: State, gpus_each: int) -> dict[str, Any]:
    """An actor for each GPU or core where it computes, and a few where it waits for a server."""
    import ray.data

    has = ray.cluster_resources()
    asks_server = state.needs_reader and "://" in (state.reader.record.source or "")
    if not asks_server and has.get("GPU") and (state.needs_reader or state.distilled):
        most, needs = has["GPU"] // gpus_each, {"num_gpus": gpus_each}
    else:
        # One core stays free for the steps around this one.
        most = min(has.get("CPU", 1) - 1, _ACTORS_FOR_SERVERS if asks_server else float("inf"))
        needs = {"num_cpus": 1}
    return {"compute": ray.data.ActorPoolStrategy(min_size=1, max_size=max(int(most), 1)), **needs}
