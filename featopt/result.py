"""What `optimize` returns."""

import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from featopt import progress
from featopt.budget import Budget
from featopt.cost import Cost
from featopt.data.columns import as_texts, index_of
from featopt.data.labels import Label
from featopt.data.writing import write_workbook, writing
from featopt.engines.connect import ModelSource
from featopt.errors import InputError
from featopt.evaluation.holdout import Holdout
from featopt.features.encoding import all_columns, typed_table
from featopt.features.feature import Feature, Rejection
from featopt.report.explanation import explain_values
from featopt.report.study import as_study
from featopt.report.tables import all_tables, trial_table
from featopt.report.text import describe_run
from featopt.state import State, state_from_folder, state_from_json
from featopt.steering import Steering
from featopt.store.run_folder import RunRecord

if TYPE_CHECKING:
    import optuna
    from matplotlib.figure import Figure


class Result:
    """Features, a linear model over their values, and how well it predicts unseen rows.

    `optimize` and `load` make one. It never changes: steering returns a new one.
    """

    def __init__(self, state: State) -> None:
        self._state = state

    @property
    def _record(self) -> RunRecord:
        return self._state.record

    @property
    def values(self) -> pd.DataFrame:
        """The values that the model was fitted on, indexed by position in the input."""
        return self._state.values.copy()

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
    def stop_reason(self) -> str:
        """Either "completed", "interrupted", or the cap that was reached, as in "reads budget"."""
        return self._record.discovery.stop_reason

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
        return trial_table(self._record)

    @property
    def study(self) -> "optuna.Study | None":
        """The trials as an Optuna study. None for autoqual, which does not use Optuna."""
        return as_study(self._record.discovery)

    def transform(self, texts: Any, *, typed: bool = False) -> pd.DataFrame:
        """The features' values, with the input's index. A value that cannot be read is NaN.

        Columns are numbers, with one per category of a literal. With `typed`, each feature is
        one column of its own type.
        """
        checked = as_texts(texts)
        with progress.display(verbose=self._state.live.verbose):
            table, problems = self._state.read(checked)
        for problem in problems:
            warnings.warn(problem, stacklevel=2)
        table = table.set_axis(index_of(texts, len(checked)))
        return typed_table(self.features, table) if typed else table

    def predict(self, texts: Any, *, with_encoder: bool = False) -> pd.Series:
        """The likeliest class, or the score. Missing where none of a text's values was read.

        `with_encoder` uses the stronger, partly opaque model that a method's `encoder` fitted.
        """
        return self._predictions(self._outputs(texts, with_encoder))

    def predict_proba(self, texts: Any, *, with_encoder: bool = False) -> pd.DataFrame:
        """A column per class. The model weighs all classes equally, however rare they are."""
        if not self.classes:
            raise InputError("This result predicts a score, not classes. Use `predict`.")
        return self._outputs(texts, with_encoder)

    def explain(self, text: str | list[str]) -> pd.DataFrame:
        """Each feature's value, and its contribution to this text's prediction, largest first.

        A contribution is the feature's SHAP value: in points of the score, or in log-odds of the
        predicted class. A negative one speaks against the prediction. `share` is its part of them
        all, signs aside. `attrs` holds the `prediction`, and the `base` that they add to.
        """
        values = self.transform([text])
        if values.isna().all(axis=None):
            raise InputError("No value could be read from this text, so it has no prediction.")
        return explain_values(self._record, values)

    def refit(
        self,
        *,
        drop: Iterable[str | Feature] | str = (),
        add: Iterable[str | Feature] | str | Feature = (),
        reword: Mapping[str, str | Feature] | None = None,
        scoring: str | Callable[..., float] | None = None,
    ) -> "Result":
        """A new result with these edits. Only new and reworded features are read.

        Args:
            drop: Features, or their names.
            add: Features, or statements such as "The text mentions a lawyer."
            reword: A feature's name, and its new description or the Feature that replaces it.
            scoring: Needed only by a loaded result that was scored with your own function.
        """
        return Result(Steering(self._state, scoring).refit(drop, add, reword or {}))

    def continue_search(
        self,
        rounds: int = 1,
        *,
        budget: Budget | None = None,
        lm: "ModelSource | None" = None,
        scoring: str | Callable[..., float] | None = None,
    ) -> "Result":
        """A new result, after more rounds of this search on the same rows. Edits are kept.

        `budget` caps this call. `lm` names another model to propose; the reader stays the same.
        """
        return Result(Steering(self._state, scoring).search_on(rounds, lm, budget))

    def tables(self) -> dict[str, pd.DataFrame]:
        """The report's tables, by name."""
        return all_tables(self._state)

    def plots(self) -> "dict[str, Figure]":
        """The report's plots, by name."""
        from featopt.report.plots import all_plots  # matplotlib is slow to import

        return dict(all_plots(self._state))

    def report(self, path: str | os.PathLike[str] = "report.html") -> Path:
        """Write what a notebook shows as one file that needs no network. It quotes your texts."""
        from featopt.report.page import render

        with writing(file := Path(path).expanduser()):
            file.write_text(render(self._state, whole_page=True), encoding="utf-8")
        return file

    def export(self, path: str | os.PathLike[str] = "tables.xlsx") -> Path:
        """Write the report's tables as the sheets of a workbook."""
        if (file := Path(path).expanduser()).suffix.lower() != ".xlsx":
            raise InputError(f"The tables make a workbook, so {file} must end in .xlsx.")
        write_workbook(self.tables(), file)
        return file

    def save(self, folder: str | os.PathLike[str], *, with_rows: bool = True) -> None:
        """Without its rows, a loaded result predicts, but cannot be steered or quote texts."""
        self._state.save(Path(folder).expanduser(), with_rows)

    def close(self) -> None:
        """Free the reader's model or stop its managed server. A later call starts it again."""
        self._state.reader.close()
        if self._state.hybrid is not None:
            self._state.hybrid.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return describe_run(self._record)

    def _repr_html_(self) -> str:
        from featopt.report.page import render

        return render(self._state, whole_page=False)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __getstate__(self) -> dict[str, Any]:
        return self._state.as_json()

    def __setstate__(self, stored: dict[str, Any]) -> None:
        self._state = state_from_json(stored)

    def _outputs(self, texts: Any, with_encoder: bool) -> pd.DataFrame:
        if with_encoder and self._state.hybrid is None:
            raise InputError(
                'This result has no encoder. Fit one, as with method=Pooled(encoder="frozen").'
            )
        checked = as_texts(texts)
        table = self.transform(checked).set_axis(index_of(texts, len(checked)))
        return self._outputs_of(table, checked if with_encoder else None)

    def _outputs_of(self, table: pd.DataFrame, to_encode: list[str] | None = None) -> pd.DataFrame:
        if to_encode is not None and self._state.hybrid:
            outputs = self._state.hybrid.outputs(table.to_numpy(), to_encode)
        else:
            outputs = self._record.model.outputs(table.to_numpy())
        outputs[table.isna().all(axis=1).to_numpy()] = np.nan
        return pd.DataFrame(outputs, index=table.index, columns=self.classes or ["score"])

    def _predictions(self, outputs: pd.DataFrame) -> pd.Series:
        if not (classes := self.classes):
            return outputs.iloc[:, 0].rename("prediction")
        read = outputs.notna().all(axis=1).to_numpy()
        likeliest = [classes[at] for at in outputs.to_numpy().argmax(axis=1)]
        predictions = pd.Series(likeliest, index=outputs.index, name="prediction")
        return predictions if read.all() else predictions.astype(object).where(read)


def load(folder: str | os.PathLike[str], *, reader: "ModelSource | None" = None) -> Result:
    """Open a saved result. It reads with the model it was fitted with, unless `reader` names
    another, and that model is opened only when first needed."""
    return Result(state_from_folder(Path(folder).expanduser(), reader))
