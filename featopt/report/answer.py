"""The reasons in words, as the printout, the report and the chart all open with them."""

from collections.abc import Iterator
from dataclasses import dataclass

from featopt.evaluation.resampling import Figure
from featopt.fitted.record import RunRecord
from featopt.report.analysis import in_words
from featopt.report.reasons import Reason, points
from featopt.report.verdict import label_in_words
from featopt.runtime.percent import percent

TOP = 10  # reasons that fit a first screen, or a slide


@dataclass(frozen=True)
class Worded:
    """Each part is empty if no rows could measure it."""

    record: RunRecord
    reason: Reason

    @property
    def label(self) -> str:
        return label_in_words(self.record, self.reason.output)

    @property
    def subject(self) -> str:
        """What the rates are of, such as "escalated" or "mean score"."""
        return self.record.target.mean_in_words(self.label)

    @property
    def share(self) -> str:
        share = self.reason.share
        return f"in {in_words(share, after=' of texts')}" if share.value >= 0 else ""

    def level(self, value: float) -> str:
        return f"{value:.3g}" if self.record.target.is_ordered else percent(value)

    @property
    def rates(self) -> str:
        upper, lower = self.reason.rates
        if not (upper and lower):
            return ""
        sides = in_words(upper, self.level, " with it"), in_words(lower, self.level, " without")
        return f"{self.subject}: {', '.join(sides)}"

    @property
    def effect(self) -> str:
        if not self.reason.effect:
            return ""
        held = "the controls and " * bool(self.record.controls)
        change = self._change(self.reason.effect)
        return f"effect on {self.subject}, with {held}the other features held equal: {change}"

    @property
    def size(self) -> str:
        parts = []
        if (overall := self.reason.accounts_for) and not self.record.target.is_paired:
            whole = "mean score" if self.record.target.is_ordered else "overall rate"
            parts.append(f"accounts for {self._change(overall)} of the {whole}")
        if covers := self.reason.covers:
            parts.append(f'is in {in_words(covers.inside)} of the texts labelled "{self.label}"')
        return "; ".join(parts)

    @property
    def marks(self) -> list[str]:
        answers = self.reason.answers
        found = ["unconfirmed"] * (self.reason.is_confirmed is False)
        found += [self.reason.mark] * bool(self.reason.mark and not answers)
        return found + [f"corrected by {answers} answers"] * bool(answers)

    def _change(self, change: Figure) -> str:
        if self.record.target.is_ordered:
            return in_words(
                change, "{:+z.2f}".format if abs(change.value) < 10 else "{:+,.0f}".format
            )
        return points(change)


def lead(record: RunRecord, reasons: list[Reason]) -> Iterator[str]:
    """For each of the few classes that the reasons are about: its share, and how they cover it."""
    target = record.target
    if target.is_ordered or target.is_paired or not record.class_shares:
        return
    for output in list(dict.fromkeys(each.output for each in reasons))[:3]:
        label = label_in_words(record, output)
        said = f'{percent(record.class_shares[output])} of texts are labelled "{label}".'
        if cover := record.analysis.cover.get(output):
            count, said = len(cover.features), f"{said} Of those, {in_words(cover.none)}"
            if count > 1:
                said += f" have none of the {count} reasons that make it likelier,"
                said += f" and {in_words(cover.several)} have several."
            else:
                said += " lack the one reason that makes it likelier."
        yield said


def top_of(reasons: list[Reason]) -> list[Reason]:
    """Whatever their class."""
    return sorted(reasons, key=lambda x: -abs(y.value) if (y := x.accounts_for) else 0)[:TOP]
