"""A result in plain text."""

import textwrap

from featopt.data.task import FEW_LABELS
from featopt.evaluation.holdout import Holdout
from featopt.evaluation.resampling import SIGNIFICANCE
from featopt.features.feature import Feature
from featopt.features.rubric import anchors_of
from featopt.fitted.record import RunRecord
from featopt.report.answer import Worded, lead
from featopt.report.reasons import reasons_of
from featopt.report.reliability import advice
from featopt.report.verdict import comparison, headline, review_in_words, warnings_about

_WIDTH = 100


def describe_run(record: RunRecord) -> str:
    cost, holdout, reasons = record.cost, record.holdout, reasons_of(record)
    lines = _wrapped(" ".join([record.task, *lead(record, reasons)]))
    order = "by class" if len(record.classes) > FEW_LABELS else "those that account for most first"
    lines += [f"Reasons, {order}, with 95% intervals:"] * bool(reasons)
    for number, reason in enumerate(reasons, 1):
        row, feature = Worded(record, reason), reason.feature
        kind = f" ({describe_kind(feature)})" * (feature.type != "bool")
        marks = ", ".join([feature.name + kind, *row.marks])
        lines += _wrapped(f"{reason.statement} [{marks}]", f"{number:3}. ")
        details = [row.share, row.rates, row.effect * bool(record.controls), row.size]
        details += [
            f"{x.partition('=')[2]} reviewed, {review_in_words(record.reviews[x])}".strip()
            for x in feature.columns
            if x in record.reviews
        ]
        lines += (line for detail in details for line in _wrapped(detail, " " * 5))
    lines += _wrapped(
        " ".join([headline(record), *(comparison(holdout) if holdout and reasons else ())])
    )
    lines += [*(_more_scores(holdout) if holdout else ()), *_wrapped(describe_rows(record))]
    lines += warnings_about(record)
    lines += (line for each in advice(record.reliability) for line in _wrapped(each))
    origin = f"Features found by {record.method} at effort {record.effort}. " * bool(
        record.discovery.trials
    )
    lines.append(
        f"{origin}Cost: {cost.seconds:,.0f} s, {cost.reads:,} reads "
        f"({cost.cached_reads:,} cached), {cost.tokens:,} tokens, "
        f"{len(record.discovery.trials)} trials"
    )
    return "\n".join(lines + [f"Note: {note}" for note in record.notes])


def _wrapped(words: str, opening: str = "") -> list[str]:
    return textwrap.wrap(
        words, _WIDTH, initial_indent=opening, subsequent_indent=" " * len(opening)
    )


def describe_kind(feature: Feature) -> str:
    if feature.code:
        return f"{feature.type}, by code"
    if anchors_of(feature):
        return f"rated 1 to {len(feature.values)}"
    return f"{feature.type}: {', '.join(feature.values)}" if feature.values else feature.type


def describe_rows(record: RunRecord) -> str:
    """How many of the user's rows served each purpose. Older results do not know."""
    if "all" not in record.rows:
        return ""
    count = {x: f"{y // (1 + record.target.is_paired):,}" for x, y in record.rows.items()}
    uses = [f"{count['searched']} chose the features"] * bool(record.discovery.trials)
    uses.append(f"{count['fit']}{' of them' * bool(uses)} fitted the model")
    if record.holdout and record.rows["scored"] < record.rows["holdout"]:
        uses.append(f"{count['holdout']} others gave the rates")
        uses.append(f"{count['scored']} of those gave the score")
    elif record.holdout:
        uses.append(f"{count['holdout']} others gave the rates and the score")
    return (
        f"Of your {count['all']} rows, {', '.join(uses)}, and {count['shares']} gave the shares. "
        "Figures are weighted to stand for all the rows."
    )


def describe_p_value(p_value: float) -> str:
    """Never rounded across the level that confirms a feature."""
    if p_value < 0.001:
        return "p < 0.001"
    return f"p = {max(p_value, SIGNIFICANCE + 0.001) if p_value > SIGNIFICANCE else p_value:.3f}"


def _more_scores(holdout: Holdout) -> list[str]:
    lines = []
    if both := holdout.with_encoder:
        low, high = both.gain_interval
        lines.append(
            f"With the encoder: {both.score:.2f}. Its opaque part adds {both.gain:+.2f} "
            f"({low:+.2f} to {high:+.2f})"
        )
    if holdout.mean_absolute_error is not None:
        lines.append(f"Mean absolute error: {holdout.mean_absolute_error:.3g}")
    return lines
