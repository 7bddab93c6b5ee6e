"""What `optimize` returns."""

import os
import warnings
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from featopt.cost import Cost
from featopt.data.columns import as_texts, index_of
from featopt.data.labels import Label
from featopt.engines.connect import ModelSource
from featopt.errors import InputError
from featopt.evaluation.holdout import Holdout
from featopt.features.encoding import all_columns, typed_table
from featopt.features.feature import Feature, Rejection
from featopt.hybrid import Hybrid
from featopt.readers.base import Reader, check_readable
from featopt.readers.choose import reopen_reader
from featopt.readers.code_values import CodeValues
from featopt.readers.value_source import ValueSource
from featopt.report import describe_run
from featopt.store.run_folder import RunRecord, load_run, save_run


class Result:
    """Features, a linear model over their values, and how well it predicts unseen rows.

    Attributes:
        values: The values that the model was fitted on, indexed by position in the input.
    """

    def __init__(
        self,
        record: RunRecord,
        values: pd.DataFrame,
        reader: Reader | None,
        hybrid: Hybrid | None = None,
    ) -> None:
        self._record, self.values, self._reader, self._hybrid = record, values, reader, hybrid

    @property
    def features(self) -> list[Feature]:
        return list(self._record.discovery.features)

    @property
    def candidates(self) -> list[Feature]:
        """All the working features that these were chosen from. Empty for apo."""
        return list(self._record.discovery.candidates)

    @property
    def rejected(self) -> list[Rejection]:
        return list(self._record.discovery.rejected)

    @property
    def instruction(self) -> str:
        """The proposer's instruction in the best trial."""
        return self._record.discovery.instruction

    @property
    def examples(self) -> list[tuple[str, Label]]:
        """The (text, label) pairs that the proposer saw in the best trial."""
        return list(self._record.discovery.examples)

    @property
    def classes(self) -> list[Label]:
        """Empty for regression."""
        return list(self._record.classes)

    @property
    def holdout(self) -> Holdout | None:
        return self._record.holdout

    @property
    def cost(self) -> Cost:
        return self._record.cost

    @property
    def notes(self) -> list[str]:
        """What was left out, assumed or could not be read."""
        return list(self._record.notes)

    @property
    def coefficients(self) -> pd.DataFrame:
        """The linear model's weight per standard deviation of each column, for each class."""
        return pd.DataFrame(
            np.transpose(self._record.model.weights),
            index=all_columns(self.features),
            columns=self.classes or ["score"],
        )

    @property
    def importance(self) -> pd.DataFrame:
        """Each feature's SHAP value, mutual information and coverage on the fitted rows."""
        figures = {name: dict(each) for name, each in self._record.importance.items()}
        return pd.DataFrame.from_dict(figures, orient="index")

    @property
    def trials(self) -> pd.DataFrame:
        """A row per trial. Its scores chose the winner, so they flatter it: trust the holdout."""
        discovery = self._record.discovery
        return pd.DataFrame(
            dict(trial)
            | {
                "instruction": discovery.instructions[trial.instruction],
                "features": [feature.name for feature in trial.features],
            }
            for trial in discovery.trials
        )

    def transform(self, texts: Any, *, typed: bool = False) -> pd.DataFrame:
        """The features' values, with the input's index. A value that cannot be read is NaN.

        Columns are numbers, with one per category of a literal. With `typed`, each feature is
        one column of its own type.
        """
        checked = as_texts(texts)
        source: ValueSource | CodeValues = CodeValues()
        if not all(feature.code for feature in self.features):
            if self._reader is None:
                self._reader = reopen_reader(self._record.reader)
            check_readable(self._reader, self.features)
            source = ValueSource(self._reader, Cost())
        table = source.table(checked, self.features).set_axis(index_of(texts, len(checked)))
        for problem in source.problems(self.features):
            warnings.warn(problem, stacklevel=2)
        return typed_table(self.features, table) if typed else table

    def predict(self, texts: Any, *, with_encoder: bool = False) -> pd.Series:
        """The likeliest class, or the score. Missing where none of a text's values was read.

        `with_encoder` uses the stronger, partly opaque model that a method's `encoder` fitted.
        """
        outputs = self._outputs(texts, with_encoder)
        if not self.classes:
            return outputs.iloc[:, 0].rename("prediction")
        read = outputs.notna().all(axis=1).to_numpy()
        likeliest = [self.classes[at] for at in outputs.to_numpy().argmax(axis=1)]
        predictions = pd.Series(likeliest, index=outputs.index, name="prediction")
        return predictions if read.all() else predictions.astype(object).where(read)

    def predict_proba(self, texts: Any, *, with_encoder: bool = False) -> pd.DataFrame:
        """A column per class. The model weighs all classes equally, however rare they are."""
        if not self.classes:
            raise InputError("This result predicts a score, not classes. Use `predict`.")
        return self._outputs(texts, with_encoder)

    def save(self, folder: str | os.PathLike[str]) -> None:
        weights = self._hybrid.weights if self._hybrid else None
        save_run(Path(folder).expanduser(), self._record, self.values, weights)

    def close(self) -> None:
        """Free the reader's model or stop its managed server. A later call starts it again."""
        if self._reader is not None:
            self._reader.close()
        if self._hybrid is not None:
            self._hybrid.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return describe_run(self._record)

    def _outputs(self, texts: Any, with_encoder: bool) -> pd.DataFrame:
        if with_encoder and self._hybrid is None:
            raise InputError(
                'This result has no encoder. Fit one, as with method=Pooled(encoder="frozen").'
            )
        checked = as_texts(texts)
        table = self.transform(checked).set_axis(index_of(texts, len(checked)))
        if with_encoder and self._hybrid:
            outputs = self._hybrid.outputs(table.to_numpy(), checked)
        else:
            outputs = self._record.model.outputs(table.to_numpy())
        outputs[table.isna().all(axis=1).to_numpy()] = np.nan
        return pd.DataFrame(outputs, index=table.index, columns=self.classes or ["score"])


def load(folder: str | os.PathLike[str], *, reader: "ModelSource | None" = None) -> Result:
    """Open a saved result. It reads with the model it was fitted with, unless `reader` names
    another, and that model is opened only when first needed."""
    record, values, weights = load_run(Path(folder).expanduser())
    opened = None if reader is None else reopen_reader(record.reader, reader)
    return Result(record, values, opened, Hybrid(record.hybrid, weights) if record.hybrid else None)
