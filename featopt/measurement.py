"""What `measure` returns: a codebook applied to texts that have no labels."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
import pandas as pd

from featopt.data.columns import aligned, as_cells, index_of
from featopt.data.covariates import SEGMENTS, TIME, check_covariates
from featopt.data.dates import as_local
from featopt.data.fields import quote
from featopt.data.notation import Notation
from featopt.data.texts import as_texts, check_not_images
from featopt.editing.human_review import (
    DEFAULT_SIZE,
    check_one_way,
    hand_out,
    take_back,
)
from featopt.editing.reviewable import Reviewable
from featopt.editing.rewording import doubts, rewordings
from featopt.engines.connect import ModelSource
from featopt.errors import InputError
from featopt.evaluation.slices import periods_of
from featopt.features.encoding import DEFAULT_CUT, apply_cuts, is_scored
from featopt.features.feature import Feature
from featopt.fitted.codebook import codebook_of
from featopt.fitted.outputs import export_codebook, table_output
from featopt.pipeline.measuring import Measurer, Options
from featopt.readers.audit import Audit
from featopt.readers.calibration import Calibration
from featopt.readers.code_values import CodeValues, check_code
from featopt.readers.rationales import find_rationales
from featopt.report.reliability import advice, reliability_table
from featopt.report.slices import Sliced
from featopt.report.tables import review_table
from featopt.report.verdict import review_in_words
from featopt.runtime import progress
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
    _measurer: Measurer | None  # None if code gives every value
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

    @property
    def reliability(self) -> pd.DataFrame:
        """As `Result.reliability`."""
        return reliability_table(self._read.reliability)

    @property
    def audit(self) -> pd.DataFrame:
        """For each feature whose surrogate decided some texts: its `agreement` with a random
        sample of full reads, and the `share` of texts with it, corrected by those."""
        figures = {name: each.figures for name, each in self._audits.items()}
        return pd.DataFrame.from_dict(figures, orient="index").rename_axis("feature")

    @property
    def _audits(self) -> dict[str, Audit]:
        audits, values = self._measurer.audits if self._measurer else {}, self.values
        return {x: replace(y, matches=int(values[x].sum())) for x, y in audits.items() if y.unread}

    @property
    def _calibration(self) -> Calibration:
        if self._measurer is None:
            raise InputError("Code gives all these values, so no model reads them.")
        return self._measurer.calibration

    def doubts(self, feature: str | Feature, count: int = 10) -> pd.DataFrame:
        """As `Result.doubts`."""
        return doubts(self._read, feature, count)

    def rewordings(
        self, feature: str | Feature, *, lm: "ModelSource | None" = None
    ) -> pd.DataFrame:
        """As `Result.rewordings`. By default the reader words them, if it is a chat model."""
        with progress.display(verbose=self._verbose):
            return rewordings(self._read, feature, lm, self._calibration)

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
        teach: int = 0,
        overwrite: bool = False,
        move_cuts: bool = False,
        encoding: str = "utf-8",
    ) -> Any:
        """As `Result.review`: a table to fill in or, given the `answers`, a new measurement."""
        check_one_way(answers, out, features, teach, move_cuts)
        if answers is None:
            return hand_out(self._read, features, (size, teach), out, overwrite)
        with progress.display(verbose=self._verbose):
            read = take_back(self._read, read_sheets(answers, encoding), move_cuts)
        return replace(self, _read=read)

    def codebook(
        self, path: str | os.PathLike[str] | None = None, *, overwrite: bool = False
    ) -> pd.DataFrame:
        """As `Result.codebook`. With it, later texts are measured in the same way."""
        read, reader = (
            self._read,
            self._calibration.source.reader.record if self._measurer else None,
        )
        book = codebook_of(self.features, read.cuts, reader, read.surrogates, read.reliability)
        return export_codebook(book, path, overwrite)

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
        if self._measurer:
            self._calibration.source.reader.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        lines, means = [f"Measured on {len(self._index):,} texts:"], self.values.mean()
        audits, marks = (
            self._audits,
            {x: y.mark for x, y in self._read.reliability.items() if y.mark},
        )
        means[list(audits)] = [each.share for each in audits.values()]
        for feature in self.features:
            lines.append(f"  {feature.name}: {feature.description}")
            for column in feature.columns:
                category = f"{column.partition('=')[2]}: " * (feature.type == "literal")
                is_share, mean = feature.type in ("bool", "literal"), means[column]
                figure = f"in {percent(mean)} of texts" if is_share else f"mean {mean:.3g}"
                mark = f" [{marks[column]}]" if column in marks else ""
                lines.append(f"      {category}{figure}{mark}")
                lines += [f"      {audits[column]}"] if column in audits else []
                if review := self._read.reviews.get(column):
                    lines.append(f"      {category}reviewed, {review_in_words(review)}")
        lines += [*advice(self._read.reliability), *self._sliced.findings()]
        return printable("\n".join(lines + [f"Note: {note}" for note in self.notes]))

    def _evidence(self, feature: Feature, holds: np.ndarray) -> list[str]:
        def score(sentences: list[str]) -> np.ndarray:
            return self._calibration.source.table(sentences, [feature])[feature.name].to_numpy()

        texts = [self._read.texts[at] for at in np.flatnonzero(holds)]
        spans = find_rationales(
            texts, feature, score, self._read.cuts.get(feature.name, DEFAULT_CUT)
        )
        quotes = map(quote, texts, spans)
        return [next(quotes) if has_it else "" for has_it in holds]


def take_measurement(
    given: Any, book: Codebook, options: Options, slices: dict[str, pd.Categorical]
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
    with progress.display(verbose=options.verbose):
        if all(each.code for each in features):
            measurer, raw = None, (code := CodeValues()).table(texts, features)
            notes += code.problems(features)
        else:
            measurer = Measurer.of(texts, book, options, notes)
            raw = measurer.scores(texts, features, options.read_all, notes)
    cuts, surrogates = (measurer.cuts, measurer.surrogates) if measurer else ({}, {})
    means = apply_cuts(features, raw, cuts).mean().fillna(0)
    read = Reviewable(
        texts=texts,
        rows=np.arange(len(texts)),
        weights=np.ones(len(texts)),
        features=features,
        main_columns=[means[each.columns].idxmax() for each in features],
        raw=raw,
        cuts=cuts,
        is_soft=bool(measurer and measurer.calibration.source.reader.record.is_soft),
        reviews={},
        seed=0,
        surrogates=surrogates,
        untaught={name: (each, cuts[name]) for name, each in surrogates.items()},
        reliability=measurer.reliability if measurer else {},
        embedder=lambda: cast(Measurer, measurer).embedder(),
    )
    index = index_of(given, len(texts))
    return Measurement(read, index, measurer, options.verbose, notes, slices)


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
