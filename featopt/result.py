"""What `optimize` returns."""

import importlib.util
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, overload

import numpy as np
import pandas as pd

from featopt.data.columns import as_rows
from featopt.data.pairs import are_pairs
from featopt.data.texts import as_fields
from featopt.editing.base import Editor
from featopt.editing.change_reader import distilled, with_other_reader
from featopt.editing.continue_search import continue_search
from featopt.editing.distill import DEFAULT_EPOCHS, DEFAULT_STUDENT, Training
from featopt.editing.edit_features import refit
from featopt.editing.human_review import DEFAULT_SIZE, apply_review, check_one_way, hand_out
from featopt.editing.reviewable import Reviewable
from featopt.editing.rewording import doubts, rewordings_of
from featopt.engines.connect import ModelSource
from featopt.errors import InputError
from featopt.evaluation.holdout import Holdout
from featopt.features.encoding import all_columns, typed_table
from featopt.features.feature import Feature, Rejection
from featopt.fitted.codebook import codebook_of
from featopt.fitted.outputs import export_codebook, report_output, workbook_output
from featopt.fitted.rationales import evidence_in
from featopt.fitted.record import RunRecord
from featopt.fitted.state import State, state_from_attributes, state_from_folder, state_from_json
from featopt.inference.files import FileJob
from featopt.inference.ray_cluster import cluster_at, is_ray_dataset, transform_dataset
from featopt.inference.texts import class_probabilities, outputs_for, read_texts, rows_to_predict
from featopt.report.explanation import explain_values, shap_explanation
from featopt.report.methods import methods_of
from featopt.report.reliability import reliability_table
from featopt.report.study import as_study
from featopt.report.tables import agreement_table, all_tables, review_table, trial_table
from featopt.report.text import describe_run
from featopt.runtime import progress
from featopt.runtime.budget import Budget
from featopt.runtime.cost import Cost
from featopt.runtime.files import replacing
from featopt.runtime.terminal import printable
from featopt.tables.dialect import Dialect
from featopt.tables.review_sheet import Sheets, read_sheets
from featopt.tables.table import read_table
from featopt.tables.writing import write_workbook
from featopt.targets.labels import Label

if TYPE_CHECKING:
    import optuna
    import shap
    from matplotlib.figure import Figure

    from featopt.workbench.widget import Workbench


class Result:
    """Features, a linear model over their values, and how well it predicts unseen rows.

    `optimize` and `load` make one. It never changes: an edit returns a new one.
    """

    def __init__(self, state: State) -> None:
        self._state = state

    @property
    def _record(self) -> RunRecord:
        return self._state.record

    @property
    def values(self) -> pd.DataFrame:
        """The values that the model was fitted on, indexed by position in the input.

        For pairs, each text has a row: twice the pair's position, and one more for its second text.
        """
        return self._state.values.copy()

    @property
    def cuts(self) -> pd.Series:
        """The raw score above which a text has each yes-or-no feature."""
        return pd.Series(self._record.cuts or {}, dtype=float, name="cut")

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
    def edits(self) -> list[str]:
        """What was changed since the search, in words."""
        return list(self._record.edits)

    @property
    def reader(self) -> str | None:
        """The name that opens its reader again. None for your own `dspy.LM`."""
        return self._record.reader.source

    @property
    def coefficients(self) -> pd.DataFrame:
        """The linear model's weight per standard deviation of each column, for each class."""
        return pd.DataFrame(
            np.transpose(self._record.model.weights),
            index=all_columns(self.features),
            columns=self._record.target.output_names,
        )

    @property
    def importance(self) -> pd.DataFrame:
        """Each feature's SHAP value, mutual information, coverage and entropy.

        Coverage is the share of texts that have it. All are weighted to stand for the whole data.
        """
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

    @property
    def agreement(self) -> pd.DataFrame | None:
        """Of a distilled result with its reader, by feature, on texts that it did not train on."""
        return agreement_table(self._record)

    @property
    def reviews(self) -> pd.DataFrame | None:
        """Precision, recall and corrected prevalence, of each feature that a person reviewed.

        The table "reasons" has their corrected rates and effects.
        """
        return review_table(self._record.reviews)

    @property
    def reliability(self) -> pd.DataFrame:
        """How clearly and consistently each yes-or-no feature is read, from 0 to 1, with no labels.

        A `mark` says that people may well disagree with its values.
        """
        return reliability_table(self._record.reliability)

    def doubts(self, feature: str | Feature, count: int = 10) -> pd.DataFrame:
        """The training texts whose value of this feature is least sure."""
        return doubts(Reviewable.of(self._state), feature, count)

    def rewordings(
        self, feature: str | Feature, *, lm: "ModelSource | None" = None
    ) -> pd.DataFrame:
        """The feature's wording and up to four others, which a model draws from its surest texts.

        Each is read on 200 texts, for its reliability, its share, and its `overlap` (r) with the
        present values. Pass the one that means what you want to `refit(reword=...)`.
        """
        return rewordings_of(self._state, feature, lm)

    def transform(
        self,
        texts: Any,
        *,
        typed: bool = False,
        raw: bool = False,
        read_all: bool = False,
        text: str | Sequence[str] | None = None,
        ray_options: Mapping[str, Any] | None = None,
    ) -> Any:
        """The features' values, as a DataFrame with the input's index. A failed read is NaN.

        Columns are numbers: 0 or 1 for a bool, and for each category of a literal. With `typed`,
        each feature is one column of its own type. `raw` gives the scores behind them, which
        rank texts, but also carry their mood: a model fitted on them explains nothing.
        For a preference, a row of two texts gives the second's values less the first's.

        A feature's surrogate decides the texts that it is sure of, and the table's
        `attrs["audit"]` says how well. `read_all` has every text read in full.

        A Ray dataset gives a Ray dataset, with these columns beside its own. `text` names its
        column of texts, and `ray_options` go to `map_batches`.
        """
        state = self._reading(read_all, typed, raw)
        if is_ray_dataset(texts):
            return transform_dataset(state, texts, text, typed, ray_options)
        if text is not None or ray_options is not None:
            raise InputError("`text` and `ray_options` are for a Ray dataset. Pass one column.")
        if typed and self._record.target.is_paired and are_pairs(as_rows(texts, "texts")):
            raise InputError("The values of a pair are differences, which have no types.")
        table = read_texts(state, texts)
        return typed_table(self.features, table).__finalize__(table) if typed else table

    def transform_file(
        self,
        file: str | os.PathLike[str],
        out: str | os.PathLike[str],
        *,
        text: str | Sequence[str] | None = None,
        typed: bool = False,
        raw: bool = False,
        overwrite: bool = False,
        exact: bool = False,
        read_all: bool = False,
        ray: str | None = None,
        workers: int | None = None,
        **dialect: Any,
    ) -> int:
        """Write the values for a file of any size, in its order, and return the count of rows.

        After a stop, the same call goes on where it was.

        Args:
            file: A table, or a folder of Parquet files.
            text: The column of texts, or one for each field.
            overwrite: Replace a workbook even if it has sheets of your own.
            exact: In CSV, put no apostrophe before a cell that starts as a formula does.
            ray: The address of a Ray cluster to read on, or "auto".
            workers: How many of its actors read.
            dialect: How to read the file: `encoding`, `sheet`, `sep`, `quote`, `escape`,
                `no_header` and `skip_rows`, as on the command line.
        """
        state, how = self._reading(read_all, typed, raw), Dialect(**dialect)
        more: Any = {"overwrite": overwrite, "exact": exact, "cluster": cluster_at(ray, workers)}
        return FileJob(state, file, out, text, how, **more).transform(typed)

    def predict_file(
        self,
        file: str | os.PathLike[str],
        out: str | os.PathLike[str],
        *,
        text: str | Sequence[str] | None = None,
        versus: str | None = None,
        with_encoder: bool = False,
        overwrite: bool = False,
        exact: bool = False,
        read_all: bool = False,
        ray: str | None = None,
        workers: int | None = None,
        **dialect: Any,
    ) -> int:
        """As `transform_file`, but it writes the file's own columns and a `prediction`.

        `versus` names the column of a pair's second text.
        """
        more: Any = {"overwrite": overwrite, "exact": exact, "cluster": cluster_at(ray, workers)}
        job = FileJob(
            self._reading(read_all),
            file,
            out,
            text,
            Dialect(**dialect),
            predicts=True,
            versus=versus,
            **more,
        )
        return job.predict(with_encoder)

    def read_file(
        self, file: str | os.PathLike[str], text: str | Sequence[str] | None = None, **dialect: Any
    ) -> Any:
        """A file's texts, from the columns that this result reads, as for `distill`."""
        wanted = self._record.columns_of_texts(text)
        return as_fields(
            read_table(Path(file).expanduser(), wanted, **dialect)[1], self._record.fields
        )

    def predict(
        self,
        texts: Any,
        *,
        with_encoder: bool = False,
        controls: Any = None,
        read_all: bool = False,
    ) -> pd.Series:
        """The class, the score, the tags or the preferred side. Missing where none of a text's
        values was read, and where the two texts of a pair tie.

        Classes and tags are cut at the probability that serves the fit's metric, which for a rare
        class is often under a half.

        A result with `controls` takes those of these texts, or else holds them at their means.
        `with_encoder` uses the stronger, partly opaque model that a method's `encoder` fitted.
        """
        outputs = outputs_for(self._reading(read_all), texts, with_encoder, controls)
        return self._state.predictions(outputs, with_encoder)

    def predict_proba(
        self,
        texts: Any,
        *,
        with_encoder: bool = False,
        balanced: bool = False,
        controls: Any = None,
        read_all: bool = False,
    ) -> pd.DataFrame:
        """A column per class, calibrated to the training data's own class proportions.

        With `balanced`, they are as if all classes were equally common.
        """
        return class_probabilities(self._reading(read_all), texts, with_encoder, balanced, controls)

    def explain(self, text: Any) -> pd.DataFrame:
        """Each feature's value, and its contribution to this text's prediction, largest first.

        A contribution is the feature's SHAP value: in points of the score, or in log-odds of the
        predicted class. A negative one speaks against the prediction. `share` is its part of them
        all, signs aside. `evidence` is the sentence that makes a feature true. `attrs` holds the
        `prediction`, and the `base` that they add to. Controls are held at their means.
        """
        (row,) = rows_to_predict(self._state, [text])
        values = self.transform([row])
        if self.features and values.isna().all(axis=None):
            raise InputError("No value could be read from this text, so it has no prediction.")
        with progress.display(verbose=self._state.live.verbose):
            evidence = (
                evidence_in(self._state, row, values)
                if isinstance(row, str)
                else evidence_in(self._state, row[0], -values)
                | evidence_in(self._state, row[1], values)
            )
        return explain_values(self._record, values, evidence)

    def shap_values(self, texts: Any = None) -> "shap.Explanation":
        """For `shap.plots`: of these texts or, with no model time, of those in `values`.

        They are in points of the score, or in log-odds of the second class. With more classes,
        the last axis has one for each against the others.
        """
        return shap_explanation(
            self._record, self.values if texts is None else self.transform(texts)
        )

    @overload
    def review(
        self,
        *,
        out: str | os.PathLike[str] | None = None,
        features: Iterable[str | Feature] | str | None = None,
        size: int = DEFAULT_SIZE,
        teach: int = 0,
        overwrite: bool = False,
    ) -> pd.DataFrame: ...

    @overload
    def review(
        self,
        answers: Sheets,
        *,
        move_cuts: bool = False,
        scoring: str | Callable[..., float] | None = None,
        encoding: str = "utf-8",
    ) -> "Result": ...

    def review(
        self,
        answers: "Sheets | None" = None,
        *,
        out: str | os.PathLike[str] | None = None,
        features: Iterable[str | Feature] | str | None = None,
        size: int = DEFAULT_SIZE,
        teach: int = 0,
        overwrite: bool = False,
        move_cuts: bool = False,
        scoring: str | Callable[..., float] | None = None,
        encoding: str = "utf-8",
    ) -> "pd.DataFrame | Result":
        """Hand out texts for a person to judge or, given their `answers`, take them back.

        The table hides the reader's answers. Filled in, it gives a new result, whose `reviews`
        hold each feature's precision, recall and corrected prevalence. No reader is needed.

        Args:
            answers: The table, or its file, with yes or no in the column `answer`. Two reviewers'
                copies, in a list, also give their agreement.
            out: A new file to write the table to, such as "review.xlsx".
            features: Those to check. By default, every bool and literal that a model reads.
            size: How many texts to hand out for each.
            teach: How many more to hand out, of those most in doubt. Their answers correct the
                feature's values, and the others then measure the corrected feature.
            overwrite: Replace `out` if it exists.
            move_cuts: Let all the answers correct the values, and fit the model again.
            scoring: Needed only by a loaded result that was scored with your own function.
            encoding: That of the `answers`, if they are a text file.
        """
        check_one_way(answers, out, features, teach, move_cuts)
        if answers is None:
            return hand_out(Reviewable.of(self._state), features, (size, teach), out, overwrite)
        return Result(apply_review(self._state, read_sheets(answers, encoding), move_cuts, scoring))

    def explore(
        self,
        *,
        answers: str | os.PathLike[str] | None = None,
        scoring: str | Callable[..., float] | None = None,
    ) -> "Workbench":
        """A workbench for a notebook, in which to read, check and edit the features.

        Its `result` is the new result. It needs the `explore` extra.

        Args:
            answers: A file that keeps each answer as it is given. By default there is one for all
                your workbenches. Name your own if another reviewer uses the same account.
            scoring: Needed only by a loaded result that was scored with your own function.
        """
        if not importlib.util.find_spec("anywidget"):
            raise InputError('The workbench needs the `explore` extra: pip install ".[explore]".')
        from featopt.workbench.widget import Workbench

        return Workbench(self._state, Result, answers, scoring)

    def refit(
        self,
        *,
        drop: Iterable[str | Feature] | str = (),
        add: Iterable[str | Feature] | str | Feature = (),
        reword: Mapping[str, str | Feature] | None = None,
        reader: "ModelSource | None" = None,
        layout: str | None = None,
        scoring: str | Callable[..., float] | None = None,
    ) -> "Result":
        """A new result with these edits. Only new and reworded features are read.

        Args:
            drop: Features, or their names.
            add: Features, or statements such as "The text mentions a lawyer."
            reword: A feature's name, and its new description or the Feature that replaces it.
            reader: Another model, which reads every feature again.
            layout: "joint" has a chat model read all the features in one short reply, which is
                faster, and "separate" asks about each alone. Every feature is read again.
            scoring: Needed only by a loaded result that was scored with your own function.
        """
        editor = Editor(self._state, scoring)
        if reader is None and layout is None:
            return Result(refit(editor, drop, add, reword or {}))
        if drop or add or reword:
            raise InputError("Edit the features in one call, and change the reader in another.")
        return Result(with_other_reader(editor, reader, layout))

    def distill(
        self,
        texts: Any,
        *,
        encoder: str = DEFAULT_STUDENT,
        layers: int | None = None,
        epochs: int = DEFAULT_EPOCHS,
        scoring: str | Callable[..., float] | None = None,
    ) -> "Result":
        """A new result, in which one small encoder gives all the features in one pass.

        Args:
            texts: Some thousands like those that it will meet. They need no labels.
            encoder: The pretrained model to start from.
            layers: Keep only its first layers, for speed.
        """
        training = Training(encoder, layers, epochs)
        return Result(distilled(Editor(self._state, scoring), texts, training))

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
        return Result(continue_search(Editor(self._state, scoring), rounds, lm, budget))

    def tables(self) -> dict[str, pd.DataFrame]:
        """The report's tables, by name."""
        return all_tables(self._state)

    def plots(self) -> "dict[str, Figure]":
        """Charts, by name. "reasons" is the answer, for a slide."""
        from featopt.report.plots import all_plots  # matplotlib is slow to import
        from featopt.report.reasons_chart import reasons_chart

        answer = {"reasons": reasons_chart(self._record)} if self.features else {}
        return {**answer, **all_plots(self._state, all_tables(self._state))}

    def methods(self) -> str:
        """A paragraph for a paper, with the models, the rows, the splits and the checks."""
        return methods_of(self._record)

    def report(self, path: str | os.PathLike[str] | None = None) -> Path:
        """Write what a notebook shows as one file that needs no network. It quotes your texts.

        The default is report.html, unless a file of that name is not one of featopt's reports.
        """
        from featopt.report.page import render

        with replacing(file := report_output(path or "report.html", bool(path))) as staged:
            staged.write_text(render(self._state, whole_page=True), encoding="utf-8")
        return file

    def export(
        self, path: str | os.PathLike[str] = "tables.xlsx", *, overwrite: bool = False
    ) -> Path:
        """Write the report's tables as a workbook. One with your own sheets needs `overwrite`."""
        tables = self.tables()
        with replacing(file := workbook_output(path, tables, overwrite)) as staged:
            write_workbook(tables, staged)
        return file

    def codebook(
        self, path: str | os.PathLike[str] | None = None, *, overwrite: bool = False
    ) -> pd.DataFrame:
        """The features and their cuts, as a table that `measure` and `optimize` take again.

        With a `path`, such as "codebook.xlsx", it is also written there.
        """
        record = self._record
        book = codebook_of(
            self.features, record.cuts or {}, record.reader, record.surrogates, record.reliability
        )
        return export_codebook(book, path, overwrite)

    def save(
        self, folder: str | os.PathLike[str], *, with_rows: bool = True, overwrite: bool = False
    ) -> None:
        """Without its rows, a loaded result predicts, but cannot be edited or quote texts.

        Replacing the run of another task, or one with answers or edits that this result lacks,
        needs `overwrite`.
        """
        self._state.save(Path(folder).expanduser(), with_rows, overwrite)

    def close(self) -> None:
        """Free the reader's model or stop its managed server. A later call starts it again."""
        self._state.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return printable(describe_run(self._record))

    def _repr_html_(self) -> str:
        from featopt.report.page import render

        return render(self._state, whole_page=False)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __getstate__(self) -> dict[str, Any]:
        return self._state.as_json()

    def __setstate__(self, stored: dict[str, Any]) -> None:
        self._state = (state_from_json if "record" in stored else state_from_attributes)(stored)

    def _reading(self, read_all: bool, typed: bool = False, raw: bool = False) -> State:
        if typed and raw:
            raise InputError("Raw scores have no types. Ask for `typed` or for `raw`.")
        return replace(self._state.uncut if raw else self._state, read_all=read_all)


def load(folder: str | os.PathLike[str], *, reader: "ModelSource | None" = None) -> Result:
    """Open a saved result. It reads with the model it was fitted with, unless `reader` names
    another, and that model is opened only when first needed. A server is contacted only if you
    have named it yourself, now or earlier on this machine."""
    return Result(state_from_folder(Path(folder).expanduser(), reader))
