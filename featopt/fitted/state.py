"""All that a result holds, and how that is stored, pickled and applied to new texts."""

import base64
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from featopt.engines.connect import ModelSource
from featopt.engines.helper_models import Embedder
from featopt.errors import InputError, ModelError
from featopt.evaluation.metrics import Metric
from featopt.features.encoding import all_columns
from featopt.features.feature import Feature
from featopt.fitted.hybrid import Hybrid
from featopt.fitted.outputs import check_nothing_is_lost, check_run_output
from featopt.fitted.record import FORMAT_VERSION, RunRecord
from featopt.fitted.rows import Rows
from featopt.fitted.run_folder import DISTILLED_WEIGHTS, HYBRID_WEIGHTS, load_run, save_run
from featopt.fitted.upgrade import upgraded, upgraded_rows
from featopt.readers.assisted import AssistedSource
from featopt.readers.audit import AUDIT
from featopt.readers.base import check_readable
from featopt.readers.choose import OpenReader, reopen_reader
from featopt.readers.code_values import CodeValues
from featopt.readers.distilled import Distilled, DistilledValues
from featopt.readers.surrogate import Surrogate
from featopt.readers.value_source import ValueSource
from featopt.runtime.cost import Cost
from featopt.search.base import Method
from featopt.store.versions import parse_versioned

QUOTED_TEXTS = 3  # on a feature's card, at each end of its scores


@dataclass
class Live:
    """What no file keeps: the user's own objects. A result shares it with those made from it."""

    settings: Method | None = None  # with each role's model
    metric: Metric | None = None
    verbose: bool = True
    looks: int = 0  # at the holdout, by any of those results
    folder: Path | None = None  # that they came from, which counts the looks of every process


@dataclass(frozen=True)
class State:
    record: RunRecord
    raw: pd.DataFrame  # the reader's scores on the final model's rows, by position in the input
    rows: Rows | None
    reader: OpenReader
    hybrid: Hybrid | None
    live: Live
    distilled: Distilled | None = None
    read_all: bool = False  # no surrogate decides a text alone

    @property
    def features(self) -> list[Feature]:
        return self.record.discovery.features

    @property
    def needs_reader(self) -> bool:
        return not (self.distilled or all(feature.code for feature in self.features))

    @property
    def values(self) -> pd.DataFrame:
        return self.record.values_of(self.raw)

    @property
    def uncut(self) -> "State":
        """Reads the raw scores in place of values."""
        return replace(self, record=self.record.model_copy(update={"cuts": None}))

    @property
    def unassisted(self) -> "State":
        """Reads with no surrogate, as suits a piece of a text."""
        return replace(self, record=self.record.model_copy(update={"surrogates": {}}))

    @property
    def surrogates(self) -> dict[str, Surrogate]:
        """They stand for the reader that they learned from, and for no other."""
        now, fitted = self.reader.record, self.record.reader
        return self.record.surrogates if (now.kind, now.name) == (fitted.kind, fitted.name) else {}

    def embedder(self) -> Embedder:
        return self.reader.embedder(self.record.helpers["embedder"])

    def raw_on(self, rows: Rows) -> pd.DataFrame:
        """In the order of `rows.fit`."""
        return self.raw.loc[rows.fit.rows].reset_index(drop=True)

    def values_on(self, rows: Rows) -> pd.DataFrame:
        return self.record.values_of(self.raw_on(rows))

    def distinct_scores(self, column: str) -> pd.Series:
        """By place among the fitted rows, without repeats of a text."""
        assert self.rows is not None
        is_repeat = pd.Series(self.rows.fit.texts).duplicated()
        return self.raw_on(self.rows).loc[~is_repeat, column].dropna()

    def highest_rows(self, column: str) -> list[int]:
        return self.distinct_scores(column).nlargest(QUOTED_TEXTS).index.tolist()

    def source_for(
        self, features: Sequence[Feature], cost: Cost
    ) -> ValueSource | CodeValues | DistilledValues:
        """No model is opened for code alone."""
        if all(feature.code for feature in features):
            return CodeValues()
        if self.distilled:
            return DistilledValues(self.distilled)
        check_readable(reader := self.reader(), features)
        return ValueSource(reader, cost)

    def read(
        self, texts: list[str], cost: Cost | None = None, only: list[Feature] | None = None
    ) -> tuple[pd.DataFrame, list[str]]:
        """The values of new texts, and what went wrong in reading them. Where a surrogate
        decided some, the table's `attrs` hold the "audit"."""
        features, tables, notes = only or self.features, [], list[str]()
        plain = self.source_for(features, cost or Cost())
        is_joint = plain.reader and plain.reader.joint
        assisted = self._assisted(plain, notes) if isinstance(plain, ValueSource) else None
        source = assisted or plain
        for group in (self.record.read_together or [self.features]) if is_joint else [features]:
            if wanted := all_columns([each for each in group if each in features]):
                tables.append(source.table(texts, group)[wanted])
        table = pd.concat(tables or [pd.DataFrame(index=range(len(texts)))], axis=1)
        # A feature that was dropped and added again was fitted on the later group's values.
        latest = table.loc[:, ~table.columns.duplicated(keep="last")][all_columns(features)]
        values = self.record.values_of(latest, features)
        if assisted and assisted.audits:
            values.attrs[AUDIT] = {name: each.figures for name, each in assisted.audits.items()}
        return values, notes + source.problems(features)

    def _assisted(self, source: ValueSource, notes: list[str]) -> AssistedSource:
        surrogates = self.surrogates
        try:
            if any(each.changes_values for each in surrogates.values()):
                self.embedder()
        except ModelError as error:
            notes.append(f"The reader reads alone, more slowly, and values may differ. {error}")
            surrogates = {}
        return AssistedSource(
            source, surrogates, self.record.cuts or {}, self.embedder, self.read_all
        )

    def how_it_reads(self) -> Any:
        """All that can change a text's values, as JSON."""
        groups, cuts = [self.features, *self.record.read_together], self.record.cuts
        model = hashlib.sha256(self.distilled.weights).hexdigest() if self.distilled else None
        return [
            [[x.model_dump() for x in y] for y in groups],
            model or self.reader.record.comparable,
            *([] if cuts is None else [cuts]),
            *([x.model_dump(), self.read_all] for x in self.record.surrogates.values()),
        ]

    def check_has_encoder(self, is_wanted: bool) -> None:
        if is_wanted and self.hybrid is None:
            raise InputError(
                'This result has no encoder. Fit one, as with method=Pooled(encoder="frozen").'
            )

    def outputs(
        self,
        table: pd.DataFrame,
        to_encode: list[str] | None = None,
        controls: np.ndarray | None = None,
    ) -> pd.DataFrame:
        """Class probabilities under even priors, or scores. With `to_encode`, those of the model
        with an encoder."""
        if to_encode is not None and self.hybrid:
            outputs = self.hybrid.outputs(table.to_numpy(), to_encode)
        else:
            outputs = self.record.model.outputs(table.to_numpy(), controls)
        outputs[table.isna().all(axis=1).to_numpy() & bool(self.features)] = np.nan
        target = self.record.target
        return pd.DataFrame(
            outputs, index=table.index, columns=target.classes or target.output_names
        )

    def probabilities(self, outputs: pd.DataFrame) -> pd.DataFrame:
        """In the data's own class proportions, if the result knows them."""
        calibrated = self.record.target.with_priors(outputs.to_numpy(), self.record.class_shares)
        return pd.DataFrame(calibrated, outputs.index, outputs.columns)

    def predictions(self, outputs: pd.DataFrame, with_encoder: bool = False) -> pd.Series:
        model = self.hybrid.record.model if with_encoder and self.hybrid else self.record.model
        target, read = self.record.target, outputs.notna().all(axis=1).to_numpy()
        if target.is_paired:  # a tie favours neither side
            read = read & ~np.isclose(outputs.iloc[:, 0], 0.5, rtol=0, atol=1e-9)
        labels = target.decode(target.predict(model.decided(outputs.to_numpy())))
        predictions = pd.Series(labels, index=outputs.index, name="prediction")
        if read.all() or target.is_ordered:
            return predictions
        return predictions.astype(object).where(read)

    def close(self) -> None:
        for model in (self.reader, self.hybrid, self.distilled):
            if model is not None:
                model.close()

    def save(self, folder: Path, with_rows: bool, overwrite: bool = False) -> None:
        check_run_output(folder)
        if not overwrite:
            check_nothing_is_lost(folder, self.record)
        models = {HYBRID_WEIGHTS: self.hybrid, DISTILLED_WEIGHTS: self.distilled}
        weights = {name: each.weights for name, each in models.items() if each and each.weights}
        record = self.record if with_rows else self.record.without_rows()
        save_run(folder, record, self.raw, weights, self.rows if with_rows else None)

    def as_json(self) -> dict[str, Any]:
        """Enough to transform and predict: no rows, no keys, and only distilled weights."""
        record, raw = self.record.without_rows(), self.raw
        if record.hybrid and record.hybrid.is_trained:
            record = record.model_copy(update={"hybrid": None})
        return {
            "record": json.loads(record.model_dump_json()),
            "positions": raw.index.tolist(),
            "values": raw.astype(object).where(raw.notna(), None).to_numpy().tolist(),
            "distilled": self.distilled and base64.b64encode(self.distilled.weights).decode(),
        }


def state_from_json(stored: dict[str, Any], reader: "ModelSource | None" = None) -> State:
    record = parse_versioned(stored["record"], RunRecord, FORMAT_VERSION, "The stored result")
    columns = all_columns(record.discovery.features)
    try:
        record.check_whole(columns)
        raw = pd.DataFrame(np.array(stored["values"], dtype=float), stored["positions"], columns)
    except ValueError as error:
        raise InputError(f"The stored result is damaged: {error}") from None
    weights = {DISTILLED_WEIGHTS: base64.b64decode(stored["distilled"])} if record.distilled else {}
    return _opened(record, raw, weights, None, reader)


def state_from_attributes(attributes: dict[str, Any]) -> State:
    """Up to format 2, a result was pickled as its attributes."""
    stored = json.loads(json.dumps(attributes["_record"], default=vars))
    record = parse_versioned(stored, RunRecord, FORMAT_VERSION, "The pickled result")
    hybrid = attributes.get("_hybrid")
    return _opened(
        record, attributes["values"], {HYBRID_WEIGHTS: hybrid and hybrid.weights}, None, None
    )


def state_from_folder(folder: Path, reader: "ModelSource | None") -> State:
    return replace(_opened(*load_run(folder), reader), live=Live(folder=folder.absolute()))


def _opened(
    record: RunRecord,
    raw: pd.DataFrame,
    weights: Mapping[str, Any],
    rows: Rows | None,
    reader: "ModelSource | None",
) -> State:
    if rows and not np.array_equal(np.sort(rows.fit.rows), raw.index):
        raise InputError("The result is damaged: its rows and its values are of different runs.")
    if record.distilled and reader is not None:
        raise InputError("A distilled result has its own encoder, and takes no other reader.")
    record = upgraded(record, raw, rows)
    rows = rows and upgraded_rows(rows, record.class_shares)
    opened = None if reader is None else reopen_reader(record.reader, reader)
    hybrid = Hybrid(record.hybrid, weights.get(HYBRID_WEIGHTS)) if record.hybrid else None
    distilled = (
        Distilled(record.distilled.outputs, weights[DISTILLED_WEIGHTS])
        if record.distilled
        else None
    )
    return State(record, raw, rows, OpenReader(record.reader, opened), hybrid, Live(), distilled)
