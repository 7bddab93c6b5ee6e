"""What `measure` returns: a codebook applied to texts that have no labels."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import dspy
import numpy as np
import pandas as pd

from featopt.data.columns import aligned, as_cells, index_of
from featopt.data.covariates import SEGMENTS, TIME, check_covariates
from featopt.data.dates import as_local
from featopt.data.fields import quote
from featopt.data.languages import languages_of
from featopt.data.notation import Notation
from featopt.data.texts import as_texts, check_not_images
from featopt.editing.human_review import (
    DEFAULT_SIZE,
    Reviewable,
    check_one_way,
    hand_out,
    take_back,
)
from featopt.engines.connect import ModelSource
from featopt.engines.helper_models import HelperSource, open_helper
from featopt.errors import InputError
from featopt.evaluation.slices import periods_of
from featopt.features.encoding import DEFAULT_CUT, apply_cuts, is_scored
from featopt.features.feature import Feature
from featopt.fitted.outputs import export_codebook, table_output
from featopt.pipeline.models import note_languages, reader_for
from featopt.readers.base import check_readable
from featopt.readers.calibration import Calibration
from featopt.readers.code_values import CodeValues, check_code
from featopt.readers.rationales import find_rationales
from featopt.readers.value_source import ValueSource
from featopt.report.slices import Sliced
from featopt.report.tables import review_table
from featopt.report.verdict import review_in_words
from featopt.runtime import progress
from featopt.runtime.cost import Cost
from featopt.runtime.files import replacing
from featopt.runtime.percent import percent
from featopt.runtime.terminal import printable
from featopt.tables.codebook import Codebook
from featopt.tables.review_sheet import Sheets, read_sheets
from featopt.tables.writing import check_fits, write_table
from featopt.targets.reading import LabelReader

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Measurement:
    """The values of some features on some texts. It never changes: a review returns a new one."""

    _read: Reviewable
    _index: pd.Index
    _source: ValueSource | CodeValues
    _verbose: bool
    notes: list[str]
    _slices: dict[str, pd.Categorical]

    @property
    def features(self) -> list[Feature]:
        return list(self._read.features)

    @property
    def values(self) -> pd.DataFrame:
        """As `Result.transform` gives them: with the input's index, and NaN for a failed read."""
        return apply_cuts(self.features, self._read.raw, self._read.cuts).set_axis(self._index)

    @property
    def cuts(self) -> pd.Series:
        """The raw score above which a text has each yes-or-no feature."""
        return pd.Series(self._read.cuts, dtype=float, name="cut")

    @property
    def reviews(self) -> pd.DataFrame | None:
        """Precision, recall and corrected prevalence, of each feature that a person reviewed."""
        return review_table(self._read.reviews)

    def tables(self) -> dict[str, pd.DataFrame]:
        """With `time` or `segments`: each feature's share or mean in each period and segment, with
        its 95% interval, and `changes`, which tests whether those differ."""
        return self._sliced.tables()

    def plots(self) -> "dict[str, Figure]":
        """A chart of the table "time", and one of "segments"."""
        return dict(self._sliced.plots())

    @property
    def _sliced(self) -> Sliced:
        return Sliced(self.features, self.values.reset_index(drop=True), self._slices)

    def evidence(self) -> pd.DataFrame:
        """For each yes-or-no feature, the sentence that makes it true of each text that has it.

        This reads the sentences of those texts.
        """
        values, features = self.values, filter(is_scored, self.features)
        with progress.display(verbose=self._verbose):
            columns = {x.name: self._evidence(x, values[x.name].to_numpy() > 0) for x in features}
        return pd.DataFrame(columns, index=self._index)

    def review(
        self,
        answers: "Sheets | None" = None,
        *,
        out: str | os.PathLike[str] | None = None,
        features: Iterable[str | Feature] | str | None = None,
        size: int = DEFAULT_SIZE,
        overwrite: bool = False,
        move_cuts: bool = False,
        encoding: str = "utf-8",
    ) -> Any:
        """As `Result.review`: a table to fill in or, given the `answers`, a new measurement."""
        check_one_way(answers, out, features, move_cuts)
        if answers is None:
            return hand_out(self._read, features, size, out, overwrite)
        read = self._read
        reviews, cuts = take_back(read, read_sheets(answers, encoding), move_cuts)
        return replace(
            self, _read=replace(read, reviews=read.reviews | reviews, cuts=read.cuts | cuts)
        )

    def codebook(
        self, path: str | os.PathLike[str] | None = None, *, overwrite: bool = False
    ) -> pd.DataFrame:
        """As `Result.codebook`. With it, later texts are measured by the same cuts."""
        name = self._source.reader.record.name if self._source.reader else ""
        return export_codebook(Codebook(self.features, self._read.cuts, name), path, overwrite)

    def export(
        self, path: str | os.PathLike[str], *, evidence: bool = False, overwrite: bool = False
    ) -> Path:
        """Write the values and, on request, a column `evidence:NAME` for each yes-or-no feature."""
        file, table = table_output(path, list(self.values), (), overwrite), self.values
        if evidence:
            table = pd.concat([table, self.evidence().add_prefix("evidence:")], axis=1)
        check_fits([table], file)
        with replacing(file) as staged:
            write_table(lambda: iter([table.reset_index(drop=True)]), staged)
        return file

    def close(self) -> None:
        """Free the reader's model or stop its managed server. A later call starts it again."""
        if self._source.reader:
            self._source.reader.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        lines, means = [f"Measured on {len(self._index):,} texts:"], self.values.mean()
        for feature in self.features:
            lines.append(f"  {feature.name}: {feature.description}")
            for column in feature.columns:
                category = f"{column.partition('=')[2]}: " * (feature.type == "literal")
                is_share, mean = feature.type in ("bool", "literal"), means[column]
                figure = f"in {percent(mean)} of texts" if is_share else f"mean {mean:.3g}"
                lines.append(f"      {category}{figure}")
                if review := self._read.reviews.get(column):
                    lines.append(f"      {category}reviewed, {review_in_words(review)}")
        lines += self._sliced.findings()
        return printable("\n".join(lines + [f"Note: {note}" for note in self.notes]))

    def _evidence(self, feature: Feature, holds: np.ndarray) -> list[str]:
        def score(sentences: list[str]) -> np.ndarray:
            return self._source.table(sentences, [feature])[feature.name].to_numpy()

        texts = [self._read.texts[at] for at in np.flatnonzero(holds)]
        spans = find_rationales(
            texts, feature, score, self._read.cuts.get(feature.name, DEFAULT_CUT)
        )
        quotes = map(quote, texts, spans)
        return [next(quotes) if has_it else "" for has_it in holds]


def take_measurement(
    given: Any,
    book: Codebook,
    reader: "ModelSource | None",
    judge: HelperSource,
    language: str | None,
    verbose: bool,
    slices: dict[str, pd.Categorical],
) -> Measurement:
    texts, features, notes = as_texts(given), book.features, list[str]()
    for name, own in slices.items():
        if len(own) != len(texts):
            raise InputError(f"There are {len(texts)} texts and {len(own)} rows of `{name}`.")
        if undated := own.isna().sum():
            notes.append(f"Texts with no time, which count in no period: {undated:,}.")
    if not features or not any(texts):
        raise InputError(f"There are no {'texts' if features else 'features'} to measure.")
    check_not_images(texts)
    check_code(features, list(filter(None, texts)))
    source: ValueSource | CodeValues = CodeValues()
    cuts: dict[str, float] = {}
    with progress.display(verbose=verbose):
        if not all(each.code for each in features):
            languages = languages_of(texts, " ".join(x.description for x in features), language)
            is_other = not languages.are_english
            opened = reader_for(reader or dspy.settings.lm, "probabilities", notes, is_other)
            note_languages(languages, {"reader": opened.record.model}, notes)
            check_readable(opened, features)
            source = ValueSource(opened, Cost())
            helper = open_helper("judge", judge, [] if judge is None else None, is_other)
            calibration, cuts = Calibration(source, helper, notes), _cuts_for(book, source, notes)
        raw = source.table(texts, features)
        if source.reader:
            cuts |= calibration.cuts([x for x in features if x.name not in cuts], texts, raw)
    means = apply_cuts(features, raw, cuts).mean().fillna(0)
    read = Reviewable(
        texts=texts,
        rows=np.arange(len(texts)),
        weights=np.ones(len(texts)),
        features=features,
        main_columns=[means[each.columns].idxmax() for each in features],
        raw=raw,
        cuts=cuts,
        is_soft=bool(source.reader and source.reader.record.is_soft),
        reviews={},
        seed=0,
    )
    index = index_of(given, len(texts))
    return Measurement(read, index, source, verbose, notes + source.problems(features), slices)


def slices_of(
    texts: Any, time: Any, segments: Any, period: str | None, date_format: str | None
) -> dict[str, pd.Categorical]:
    if time is None and (period or date_format):
        raise InputError("`period` and `date_format` need `time` (--dates).")
    if time is not None and not date_format:
        time = as_local(as_cells(aligned(texts, time, TIME), TIME))
    given = {"texts": texts, TIME: time, SEGMENTS: segments}
    read = Notation(LabelReader(None, False, []), [], date_format).read(given)
    return {
        name: periods_of(column, period) if name == TIME else pd.Categorical(column)
        for name, column in check_covariates(read, texts, []).items()
    }


def _cuts_for(book: Codebook, source: ValueSource, notes: list[str]) -> dict[str, float]:
    if book.reader in ("", source.reader.record.name):
        return dict(book.cuts)
    notes.append(
        f"The codebook's cuts suit {book.reader}, so they were set anew on these texts. To keep "
        "them, name that model as the reader."
    )
    return {}
