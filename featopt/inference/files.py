"""Applies a result to a file of any size, a chunk at a time, and resumes after a stop."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from featopt.data.controls import encode_controls
from featopt.data.pairs import as_pairs
from featopt.data.texts import as_fields, as_texts
from featopt.errors import InputError
from featopt.features.encoding import all_columns, typed_table
from featopt.fitted.outputs import table_output
from featopt.fitted.state import State
from featopt.inference.checkpoints import Checkpoints, checkpoints_for
from featopt.inference.ray_cluster import Cluster
from featopt.inference.texts import differences
from featopt.readers.audit import AUDIT, Audit, audits_in, summed
from featopt.runtime import progress
from featopt.runtime.files import replacing
from featopt.runtime.percent import percent
from featopt.tables.dialect import Dialect
from featopt.tables.table import TableFile
from featopt.tables.writing import check_fits, write_table

_MAX_WARNINGS = 5


class _Chunk(NamedTuple):
    table: pd.DataFrame
    texts: list[str]  # two a row, for pairs
    controls: np.ndarray | None


class FileJob:
    def __init__(
        self,
        state: State,
        file: str | os.PathLike[str],
        out: str | os.PathLike[str],
        text: str | Sequence[str] | None,
        dialect: Dialect,
        *,
        overwrite: bool,
        exact: bool,
        cluster: Cluster | None = None,
        predicts: bool = False,
        versus: str | None = None,
    ) -> None:
        self._state, self._out, self._cluster = state, Path(out).expanduser(), cluster
        self._overwrite, self._exact = overwrite, exact
        record = state.record
        wanted = list(record.columns_of_texts(text))
        self._is_paired = predicts and record.target.is_paired
        if self._is_paired:
            if not (second := versus or record.versus_column):
                raise InputError("This result compares two texts. Name the second with --versus.")
            wanted.append(second)
        elif versus:
            raise InputError("--versus is for a result that was fitted on pairs.")
        self._width, self._controls = len(wanted), record.controls if predicts else []
        wanted += [each.name for each in self._controls]
        self._source = TableFile(Path(file).expanduser(), wanted, dialect)

    def transform(self, typed: bool) -> int:
        """Returns the count of rows written."""
        features = self._state.features
        self._check_output([x.name for x in features] if typed else all_columns(features))
        check_fits((table[[]] for table, _ in self._source.chunks()), self._out)
        return self._run(lambda _, values: typed_table(features, values) if typed else values)

    def predict(self, with_encoder: bool) -> int:
        self._state.check_has_encoder(with_encoder)
        self._check_output([*self._source.columns, "prediction"])
        if "prediction" in self._source.columns:
            raise InputError(
                f"{self._source.path} already has a column named 'prediction'. Rename it."
            )
        check_fits((table for table, _ in self._source.chunks()), self._out)

        def predicted(chunk: _Chunk, values: pd.DataFrame) -> pd.DataFrame:
            state = self._state
            outputs = state.outputs(values, chunk.texts if with_encoder else None, chunk.controls)
            labels = state.predictions(outputs, with_encoder)
            if state.record.target.is_multilabel:
                labels = labels.map(lambda tags: "; ".join(map(str, tags)), na_action="ignore")
            return chunk.table.assign(prediction=labels)

        return self._run(predicted)

    def _check_output(self, columns: list[str]) -> None:
        table_output(self._out, columns, [self._source.path], self._overwrite)

    def _run(self, finish: Callable[[_Chunk, pd.DataFrame], pd.DataFrame]) -> int:
        def finished() -> Iterator[pd.DataFrame]:
            for chunk in self._chunks():
                values = parts.get(parts.name_for(chunk.texts))
                values = differences(values) if self._is_paired else values
                yield finish(chunk, values.set_axis(chunk.table.index))

        for _ in self._chunks():  # a wrong cell shows before any read
            pass
        out, state = self._out, self._state
        with (
            checkpoints_for(out, state.how_it_reads()) as parts,
            progress.display(verbose=state.live.verbose),
        ):
            self._read_into(parts)
            progress.show_activity("writing")
            with replacing(out, parts.folder) as staged:
                write_table(finished, staged, self._exact)
        return self._source.n_rows

    def _chunks(self) -> Iterator[_Chunk]:
        for table, columns in self._source.chunks():
            own, fields = columns[: self._width], self._state.record.fields
            if self._is_paired:
                texts = as_pairs(pd.concat(own, axis=1))
            else:
                texts = as_texts(as_fields(own, fields), fields=fields)
            cells = dict(zip((x.name for x in self._controls), columns[self._width :], strict=True))
            yield _Chunk(table, texts, encode_controls(self._controls, cells) if cells else None)

    def _read_into(self, parts: Checkpoints) -> None:
        gaps: dict[str, list[int]] = {}  # of the parts that an earlier call left

        def unread() -> Iterator[tuple[str, list[str]]]:
            for _, texts, _ in self._chunks():
                rows = list(range(len(texts)))
                if parts.has(name := parts.name_for(texts)):
                    has_failed = parts.get(name).isna().any(axis=1).to_numpy()
                    rows = gaps[name] = [row for row in rows if has_failed[row] and texts[row]]
                    advance(len(texts) - len(rows))
                if rows:
                    yield name, [texts[row] for row in rows]

        with progress.counter("Rows", self._source.n_rows * (1 + self._is_paired)) as advance:
            read = (
                self._cluster.read(self._state, unread()) if self._cluster else self._read(unread())
            )
            audits: dict[str, Audit] = {}
            for name, values in read:
                advance(len(values))
                audits = summed(audits, audits_in(values.attrs.pop(AUDIT, {})))
                if name in gaps:
                    values = parts.get(name).fillna(values.set_axis(gaps[name]))
                parts.put(name, values)
        for name, audit in (each for each in audits.items() if each[1].unread):
            share = f" Its corrected share is {percent(audit.share)}." * (not gaps)
            progress.say(f"{name}{', in the rows read now' * bool(gaps)}: {audit}.{share}")

    def _read(self, chunks: Iterable[tuple[str, list[str]]]) -> Iterator[tuple[str, pd.DataFrame]]:
        n_problems = 0
        for name, texts in chunks:
            values, problems = self._state.read(texts)
            for problem in problems[: max(_MAX_WARNINGS - n_problems, 0)]:
                where = f"In {len(texts):,} of the rows: " * (len(texts) < self._source.n_rows)
                warnings.warn(where + problem, stacklevel=2)
            n_problems += len(problems)
            yield name, values
        if n_problems > _MAX_WARNINGS:
            warnings.warn(f"{n_problems - _MAX_WARNINGS:,} more such warnings.", stacklevel=2)
