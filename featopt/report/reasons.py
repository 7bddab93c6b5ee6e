"""The answer in plain units: each feature as a yes or no, and what the label is with it."""

import math
import re
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from featopt.data.task import FEW_LABELS
from featopt.evaluation.coverage import Covers
from featopt.evaluation.importance import main_columns
from featopt.evaluation.resampling import SIGNIFICANCE, Figure
from featopt.evaluation.review import Review
from featopt.features.encoding import all_columns
from featopt.features.feature import Feature
from featopt.fitted.record import RunRecord
from featopt.report.analysis import figure_columns, in_words
from featopt.report.verdict import label_in_words
from featopt.runtime.percent import percent

_AMOUNT = re.compile(  # as the text statistics are worded
    r"((?:In the [^,]+, t|T)he (?:mean number|number|share) of .*?)(, on a logarithmic scale)?\."
)


@dataclass(frozen=True)
class Reason:
    feature: Feature
    column: str
    threshold: float  # a text has it where the column is above this
    output: int  # the class that its figures are of; 0 for a score
    share: Figure
    rates: tuple[Figure | None, Figure | None]  # of the class, or the mean score: with it, without
    effect: Figure | None  # with the other features and the controls held equal
    covers: Covers | None
    is_confirmed: bool | None  # None with no holdout
    mark: str = ""  # if its values are in doubt
    answers: int = 0  # of a person, that corrected its figures

    @property
    def statement(self) -> str:
        feature, least = self.feature, self.threshold
        if feature.type == "bool":
            return feature.description
        if feature.type == "literal":
            return f"{feature.description.rstrip('.')}: {self.column.partition('=')[2]}."
        if not (amount := _AMOUNT.fullmatch(feature.description)):
            level = dict(enumerate(feature.values, 1)).get(int(least), f"{least:.3g}")
            return f"{feature.description.rstrip('.')}: above {level}."
        if amount[2]:
            return f"{amount[1]} is over {math.floor(math.expm1(least) + 1e-6):,}."
        return (
            f"{amount[1]} is over {percent(least) if 'share of' in amount[1] else f'{least:.3g}'}."
        )

    @property
    def accounts_for(self) -> Figure | None:
        """By how much the label's overall rate, or the mean score, would differ without it."""
        return self.share.times(self.effect) if self.effect else None

    def holds(self, values: pd.DataFrame) -> pd.Series:
        return values[self.column] > self.threshold

    def of_other_class(self) -> "Reason":
        """For a label of two classes."""
        upper, lower = (each and each.mapped(lambda rate: 1 - rate) for each in self.rates)
        covers = self.covers and Covers(inside=self.covers.outside, outside=self.covers.inside)
        effect = self.effect and self.effect.mapped(lambda change: -change)
        rates, output = (upper, lower), 1 - self.output
        return replace(self, output=output, rates=rates, effect=effect, covers=covers)

    def corrected(self, review: Review | None, is_two_sided: bool) -> "Reason":
        """For the reader's errors. What it covers is then unknown."""
        if not (review and (shifts := review.shifts)):
            return self
        if shifts.output != self.output:
            return self.of_other_class().corrected(review, False) if is_two_sided else self

        def moved(
            figure: Figure | None, shift: Figure, limits: tuple[float, float]
        ) -> Figure | None:
            found = figure and figure.minus(shift.mapped(lambda x: -x))
            return found and found.mapped(lambda x: float(np.clip(x, *limits)))

        low, high = (0, 1) if self.covers else (-np.inf, np.inf)
        upper, lower = self.rates
        effect = moved(self.effect, shifts.effect, (low - high, high - low))
        return replace(
            self,
            share=review.prevalence,
            rates=(
                moved(upper, shifts.with_it, (low, high)),
                moved(lower, shifts.without_it, (low, high)),
            ),
            effect=effect.with_zero() if effect and self.is_confirmed is False else effect,
            covers=None,
            answers=review.answers,
        )


def reasons_of(record: RunRecord, output: int | None = None) -> list[Reason]:
    """Those that account for most come first, class by class if those are many. Of two classes,
    all are about one: the `output`, the focus, or else that which they account for most of."""
    features, target = record.discovery.features, record.target
    places = main_columns(features, record.model)
    as_read = map(partial(reason_as_read, record), features, places)
    found = [x.corrected(record.reviews.get(x.column), target.is_two_sided) for x in as_read]
    sizes = {x.feature: abs(y.value) if (y := x.accounts_for) else 0 for x in found}
    found.sort(key=lambda x: (-sizes[x.feature], -record.importance[x.feature.name].shap))
    if target.is_two_sided and not target.is_ordered and found:
        if (output := record.focus if output is None else output) is None:
            totals = np.bincount([x.output for x in found], [sizes[x.feature] for x in found], 2)
            output = (
                1 if target.is_paired else int(totals.argmax() if totals.any() else found[0].output)
            )
        return [x if x.output == output else x.of_other_class() for x in found]
    if len(record.classes) > FEW_LABELS:
        order = [each.output for each in found]
        found.sort(key=lambda each: order.index(each.output))
    return found


def reason_as_read(record: RunRecord, feature: Feature, place: int) -> Reason:
    """Up to format 5, shares and rates had no intervals."""
    name, analysis, column = (
        feature.name,
        record.analysis,
        all_columns(record.discovery.features)[place],
    )
    test = record.holdout.associations.get(column) if record.holdout else None
    weights = record.model.relative(np.transpose(record.model.weights))[place]
    output = analysis.outputs.get(name, int(weights.argmax()))
    if test:
        output = list(map(str, record.target.output_names)).index(test.label)
    contrast, is_number = record.contrasts.get(name), feature.type in ("int", "float")
    sides = (contrast.with_feature, contrast.without_feature) if contrast else ([], [])
    upper, lower = (_bare(each[output]) if each else None for each in sides)
    share = analysis.shares.get(name, _bare(record.importance[name].coverage))
    return Reason(
        feature=feature,
        column=column,
        threshold=contrast.threshold if contrast else 0,
        output=output,
        share=analysis.above.get(name, _bare(np.nan)) if is_number else share,
        rates=analysis.rates.get(name, (upper, lower)),
        effect=(analysis.steps if is_number else analysis.adjusted).get(name),
        covers=analysis.covers.get(name),
        is_confirmed=test.p_value <= SIGNIFICANCE if test else None,
        mark=record.mark_of(name),
    )


def _bare(value: float) -> Figure:
    return Figure(value=value, interval=(np.nan, np.nan))


def reason_table(record: RunRecord, reasons: list[Reason]) -> pd.DataFrame:
    rows = {
        each.feature.name: {
            "statement": each.statement,
            "label": label_in_words(record, each.output),
            **figure_columns("share", each.share),
            **figure_columns("with_it", each.rates[0]),
            **figure_columns("without_it", each.rates[1]),
            **figure_columns("effect", each.effect),
            **figure_columns("accounts_for", each.accounts_for),
            **figure_columns("covers", each.covers.inside if each.covers else None),
            "is_confirmed": each.is_confirmed,
            "mark": each.mark,
            "answers": each.answers,
        }
        for each in reasons
    }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("feature")


def points(change: Figure) -> str:
    """A change in a rate, as in "+12 points (+4.1 to +20)"."""
    return in_words(change, lambda x: percent(x, is_signed=True).removesuffix("%"), " points")
