"""Trains one small encoder to give the values that a result's reader gives."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from featopt.data.texts import as_texts
from featopt.engines.base import has_local_extra
from featopt.errors import InputError, ModelError
from featopt.evaluation.association import correlations
from featopt.evaluation.linear import to_log_odds
from featopt.features.encoding import DEFAULT_CUT, all_columns, typed_table
from featopt.features.feature import Feature
from featopt.fitted.rows import Rows
from featopt.fitted.state import State
from featopt.pipeline.config import whole_number
from featopt.readers.distilled import Agreement, Distilled, DistilledRecord, DistilledValues, Output
from featopt.runtime import progress
from featopt.runtime.cost import Cost

DEFAULT_STUDENT = "sentence-transformers/paraphrase-MiniLM-L3-v2"
DEFAULT_EPOCHS = 6

_MIN_TEXTS = 100
_CHECKED_SHARE, _MAX_CHECKED = 0.1, 1000
_MARGIN = 4.0  # log-odds either side of the cut; what lies beyond is mood, and not worth learning


@dataclass(frozen=True)
class Training:
    encoder: str
    layers: int | None
    epochs: int

    def __post_init__(self) -> None:
        whole_number("epochs", self.epochs, 1)
        if self.layers is not None:
            whole_number("layers", self.layers, 1)


def distill(
    state: State, rows: Rows, unlabelled: Any, training: Training, cost: Cost
) -> tuple[DistilledRecord, Distilled, list[str]]:
    """The encoder, and notes for the user."""
    asked, seed = [each for each in state.features if not each.code], state.record.seed
    if state.distilled or not asked:
        reason = "is already distilled" if state.distilled else "needs no model to read it"
        raise InputError(f"This result {reason}, so there is nothing to distil.")
    trained, checked = _split(as_texts(unlabelled, fields=state.record.fields), rows, seed)
    if not has_local_extra():
        raise ModelError("Distilling runs in this process, and needs the `local` extra.")
    from featopt.engines.embedded.student import Trainer

    trainer = Trainer(training.encoder, training.layers)
    read, notes = replace(state.uncut, read_all=True).read(trained + checked, cost)
    known = pd.concat([read[: len(trained)], state.raw_on(rows)])[all_columns(asked)]
    soft = [x for x in asked if x.type in ("bool", "literal") and state.record.reader.is_soft]
    cuts = dict.fromkeys(all_columns(soft), DEFAULT_CUT) | (state.record.cuts or {})
    targets, outputs = _standardised(known, cuts)
    weights = trainer.train(trained + rows.fit.texts, targets, training.epochs, seed)

    progress.show_activity("checking the encoder")
    distilled = Distilled(outputs, weights)
    given = state.record.values_of(DistilledValues(distilled).table(checked, asked), asked)
    truths = state.record.values_of(read[len(trained) :].reset_index(drop=True), asked)
    agreement = {x.name: _agreement(x, given, truths) for x in asked}
    record = DistilledRecord(
        encoder=training.encoder,
        layers=trainer.layers,
        trained_texts=len(targets),
        checked_texts=len(checked),
        outputs=outputs,
        agreement=agreement,
        reader_score=state.record.holdout.score if state.record.holdout else None,
    )
    return record, distilled, notes


def _split(texts: list[str], rows: Rows, seed: int) -> tuple[list[str], list[str]]:
    """Those to train on and those to check on. The holdout's texts are in neither."""
    taken = {"", *rows.fit.texts, *(rows.holdout.texts if rows.holdout else ())}
    new = [text for text in dict.fromkeys(texts) if text not in taken]
    if len(new) < _MIN_TEXTS:
        raise InputError(
            f"Distilling needs at least {_MIN_TEXTS} texts that this result has not read, and "
            f"does well with some thousands. These hold {len(new)}."
        )
    shuffled = [new[at] for at in np.random.default_rng(seed).permutation(len(new))]
    n_checked = min(round(_CHECKED_SHARE * len(new)), _MAX_CHECKED)
    return shuffled[n_checked:], shuffled[:n_checked]


def _standardised(
    known: pd.DataFrame, cuts: dict[str, float]
) -> tuple[np.ndarray, dict[str, Output]]:
    """`cuts` has those of the columns that hold probabilities."""
    numbers = known.copy()
    for name, cut in cuts.items():
        middle = to_log_odds(np.array(cut))
        numbers[name] = to_log_odds(known[name].to_numpy()).clip(middle - _MARGIN, middle + _MARGIN)
    if unread := [name for name, column in numbers.items() if column.isna().all()]:
        raise ModelError(f"The reader gave no value of {unread[0]}, so it cannot be learned.")
    outputs = {
        str(name): Output(
            is_chance=name in cuts,
            mean=column.mean(),
            scale=column.std(ddof=0) or 1,
            bounds=(column.min(), column.max()),
        )
        for name, column in numbers.items()
    }
    means, scales = zip(*((each.mean, each.scale) for each in outputs.values()), strict=True)
    return (numbers.to_numpy() - means) / scales, outputs


def _agreement(feature: Feature, given: pd.DataFrame, truths: pd.DataFrame) -> Agreement:
    was_read = truths[feature.columns].notna().all(axis=1)
    if not was_read.any():
        return Agreement(correlation=0, same_value=None)
    tables = [table.loc[was_read, feature.columns] for table in (given, truths)]
    ours, theirs = (typed_table([feature], table)[feature.name] for table in tables)
    return Agreement(
        correlation=correlations(*(x.to_numpy() for x in tables)).diagonal().mean(),
        same_value=None if feature.type == "float" else (ours == theirs).mean(),
    )
