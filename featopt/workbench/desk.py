"""What the workbench shows of one result, and what a person's answers make of it."""

from functools import cached_property
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd

from featopt.data.covariates import SEGMENTS
from featopt.data.parts import cut_to
from featopt.editing.human_review import MIN_ANSWERS, apply_review
from featopt.editing.reviewable import Column, Reviewable, columns_of, weights_for
from featopt.evaluation.review import estimates, sample_order
from featopt.features.encoding import is_scored
from featopt.fitted.rationales import rationales_in
from featopt.fitted.state import State
from featopt.report.analysis import in_words
from featopt.report.answer import Worded
from featopt.report.reasons import reasons_of
from featopt.report.verdict import headline
from featopt.runtime.cost import Cost
from featopt.store.answer_log import UNSURE, YES, AnswerLog
from featopt.store.cache import digest
from featopt.tables.review_sheet import CHECK, COLUMNS, USE

_SHOWN_CHARS, _KEY_CHARS = 20_000, 16


class Desk:
    """Only training texts are shown, so that reading them does not spend the holdout."""

    def __init__(self, state: State, log: AnswerLog) -> None:
        self.state, self._log, self._read = state, log, Reviewable.of(state)
        self._reasons = {each.feature.name: each for each in reasons_of(state.record)}
        is_read = any(not x.code and x.type in ("bool", "literal") for x in state.features)
        columns = columns_of(self._read) if is_read else {}
        self._columns = {
            x: columns[y.column] for x, y in self._reasons.items() if y.column in columns
        }
        self._samples = {
            name: sample_order(column.bands, self._read.random_for(column.name)).tolist()
            for name, column in self._columns.items()
        }

    @cached_property
    def _keys(self) -> list[str]:
        return list(map(_key_of, self._read.texts))

    def rows(self) -> dict[str, Any]:
        assert self.state.rows is not None
        fit = self.state.rows.fit
        labels = pd.Series(fit.labels)
        if not fit.target.classes and labels.nunique() > 10:  # a filter needs few choices
            labels = pd.qcut(labels, 4, duplicates="drop").map(
                lambda x: f"{x.left:.3g} to {x.right:.3g}"
            )
        return {
            "texts": [
                x if len(x) <= _SHOWN_CHARS else f"{cut_to(x, _SHOWN_CHARS)} (cut)"
                for x in fit.texts
            ],
            "keys": self._keys,
            "labels": labels.astype(str).tolist(),
            "segments": list(fit.covariates.get(SEGMENTS, ())),
        }

    def features(self) -> dict[str, Any]:
        record, raw = self.state.record, self._read.raw
        values, listed = record.values_of(raw), []
        for name, reason in self._reasons.items():
            words, scores = Worded(record, reason), raw[reason.column]
            column = self._columns.get(name)
            listed.append(
                {
                    "name": name,
                    "statement": reason.statement,
                    "wording": None if reason.feature.code else reason.feature.description,
                    "figures": "; ".join(filter(None, [words.share, words.rates, *words.marks])),
                    "key": column and _key_of(column.statement),
                    "has": np.where(scores.isna(), -1, reason.holds(values)).tolist(),
                    "ranked": np.argsort(-scores.to_numpy(), kind="stable").tolist(),
                    "sample": self._samples.get(name, []),
                }
            )
        return {"headline": headline(record), "list": listed}

    def answers(self) -> dict[str, str]:
        statements = {_key_of(column.statement) for column in self._columns.values()}
        return {x: y for x, y in self._log.answers.items() if x.partition(":")[0] in statements}

    def checks(self, keys: set[str] | None = None) -> dict[str, str]:
        """In words, for each feature, or for those whose statements have these `keys`."""
        wanted = {
            x: y for x, y in self._columns.items() if keys is None or _key_of(y.statement) in keys
        }
        return {name: self._check(name, column) for name, column in wanted.items()}

    def _check(self, name: str, column: Column) -> str:
        if not (given := self._counted(name)):
            return ""
        asked, answers = np.array(list(given)), np.array(list(given.values()))
        found = estimates(
            column.bands, column.is_yes, weights_for(self._read, column), asked, answers
        )
        titles = {"precision": "precision", "recall": "recall", "prevalence": "corrected share"}
        figures = (f"{title} {in_words(found[x])}" for x, title in titles.items() if found[x])
        more = f" The result takes them from {MIN_ANSWERS} on." * (len(given) < MIN_ANSWERS)
        return f"Answers in the sample: {len(given)}. They give {', '.join(figures)}.{more}"

    def _counted(self, name: str) -> dict[int, bool]:
        """Those of the sample, up to its first gap. Texts that a person picks would bias it."""
        statement = _key_of(self._columns[name].statement)
        given = (
            (x, self._log.answers.get(f"{statement}:{self._keys[x]}")) for x in self._samples[name]
        )
        return {x: y == YES for x, y in takewhile(lambda each: each[1], given) if y != UNSURE}

    def sheet(self, counted_only: bool = False) -> pd.DataFrame:
        """As a review's table."""
        read, rows = self._read, []
        for name, column in self._columns.items():
            statement = _key_of(column.statement)
            for at in self._counted(name) if counted_only else range(len(read.texts)):
                if answer := self._log.answers.get(f"{statement}:{self._keys[at]}"):
                    rows.append(
                        (column.name, read.rows[at], column.statement, read.texts[at], answer)
                    )
        return pd.DataFrame(rows, columns=list(COLUMNS))

    def reviewed(self) -> State:
        """A review with more answers, from a sheet, stays."""
        sheet, earlier = self.sheet(counted_only=True), self._read.reviews
        least = [max(earlier[x].answers if x in earlier else 0, MIN_ANSWERS) for x in sheet.feature]
        sheet = sheet[sheet.groupby("feature").row.transform("size") >= least]
        if sheet.empty:
            return self.state
        checks = sheet.assign(answer=sheet.answer == YES, **{USE: CHECK})
        return apply_review(self.state, [checks], False, None)

    def evidence(self, name: str, rows: list[int]) -> list[str]:
        """The sentence that makes the feature true of each. This reads."""
        if name not in self._reasons or not is_scored(feature := self._reasons[name].feature):
            return [""] * len(rows)
        texts = [self._read.texts[at] for at in rows]
        spans = rationales_in(self.state, feature, name, texts, Cost())
        return [text[slice(*span)] for text, span in zip(texts, spans, strict=True)]


def _key_of(words: str) -> str:
    return digest(words)[:_KEY_CHARS]
