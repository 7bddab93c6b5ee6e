"""A result in plain text."""

import textwrap
from typing import Any

import pandas as pd

from featopt.data.task import FEW_LABELS
from featopt.evaluation.holdout import Association, Holdout
from featopt.features.feature import Feature
from featopt.features.rubric import anchors_of
from featopt.fitted.record import RunRecord
from featopt.report.analysis import effect_in_words
from featopt.report.tables import feature_table, output_of
from featopt.report.verdict import NO_FEATURE, label_in_words, review_in_words, warnings_about

_WIDTH = 100


def describe_run(record: RunRecord) -> str:
    cost = record.cost
    origin = f"Features found by {record.method} at effort {record.effort}"
    order = "by class" if len(record.classes) > FEW_LABELS else "strongest first"
    lines = [f"{origin if record.discovery.trials else 'Features'}, {order}:"]
    lines = lines if record.discovery.features else [NO_FEATURE]
    associations = record.holdout.associations if record.holdout else {}
    by_name = {each.name: each for each in record.discovery.features}
    for name, row in feature_table(record).iterrows():
        feature = by_name[name]
        details = [feature.description, _describe_coverage(record, feature, row)]
        if record.controls:
            details.append(describe_adjusted(record, name, row))
        for column in feature.columns:
            category = f"{column.partition('=')[2]}: " * (feature.type == "literal")
            if column in associations:
                details.append(category + _describe_association(record, associations[column]))
            if column in record.reviews:
                details.append(f"{category}reviewed, {review_in_words(record.reviews[column])}")
        lines.append(f"  {name} ({describe_kind(feature)})")
        for detail in details:
            lines += textwrap.wrap(
                detail, _WIDTH, initial_indent=" " * 6, subsequent_indent=" " * 6
            )
    lines += _describe_holdout(record.holdout) if record.holdout else ["No holdout was scored."]
    lines += warnings_about(record)
    lines.append(
        f"Cost: {cost.seconds:,.0f} s, {cost.reads:,} reads ({cost.cached_reads:,} cached), "
        f"{cost.tokens:,} tokens, {len(record.discovery.trials)} trials"
    )
    return "\n".join(lines + [f"Note: {note}" for note in record.notes])


def describe_kind(feature: Feature) -> str:
    if feature.code:
        return f"{feature.type}, by code"
    if anchors_of(feature):
        return f"rated 1 to {len(feature.values)}"
    return f"{feature.type}: {', '.join(feature.values)}" if feature.values else feature.type


def describe_contrast(record: RunRecord, feature: Feature, row: Any) -> str:
    """The label with and without a feature, from its `row` of the features' table."""
    if pd.isna(row["with_feature"]) or pd.isna(row["without_feature"]):
        return ""
    subject, form = record.target.mean_in_words(row["label_description"])
    upper, lower = (format(row[name], form) for name in ("with_feature", "without_feature"))
    if feature.type in ("bool", "literal"):
        return f"{subject}: {upper} with it, {lower} without"
    threshold = record.contrasts[feature.name].threshold
    return f"{subject}: {upper} where it is over {threshold:.3g}, {lower} elsewhere"


def describe_adjusted(record: RunRecord, name: str, row: Any) -> str:
    subject = record.target.mean_in_words(row["label_description"])[0]
    effect = effect_in_words(record, record.analysis.adjusted.get(name))
    unit = "" if row["type"] in ("bool", "literal") else " per unit"
    return (
        f"effect on {subject}{unit}, with the controls and the other features held equal: {effect}"
    )


def _describe_coverage(record: RunRecord, feature: Feature, row: Any) -> str:
    category = f"{row['column'].partition('=')[2]}: " * (feature.type == "literal")
    share = f"{category}in {row['coverage']:.0%} of texts"
    chosen = f"chosen in {row['frequency']:.0%} of resamples" if pd.notna(row["frequency"]) else ""
    return "; ".join(filter(None, [share, describe_contrast(record, feature, row), chosen]))


def _describe_association(record: RunRecord, found: Association) -> str:
    low, high = found.interval
    side = output_of(record, found)
    return (
        f"r = {found.correlation:+.2f} with {label_in_words(record, side)} "
        f"({low:+.2f} to {high:+.2f}), p = {found.p_value:.3f}"
    )


def _describe_holdout(holdout: Holdout) -> list[str]:
    low, high = holdout.interval
    baselines = ", ".join(f"{name} {each.score:z.2f}" for name, each in holdout.baselines.items())
    lines = [
        f"Holdout {holdout.metric}: {holdout.score:.2f} "
        f"(95% interval {low:.2f} to {high:.2f}, {holdout.rows:,} rows)",
        f"Baselines: {baselines}",
    ]
    if both := holdout.with_encoder:
        low, high = both.gain_interval
        lines.append(
            f"With the encoder: {both.score:.2f}. Its opaque part adds {both.gain:+.2f} "
            f"({low:+.2f} to {high:+.2f})"
        )
    if holdout.mean_absolute_error is not None:
        lines.append(f"Mean absolute error: {holdout.mean_absolute_error:.3g}")
    if ahead := [name for name, each in holdout.baselines.items() if each.lead_interval[1] < 0]:
        lines.append(f"These features score clearly below: {', '.join(ahead)}.")
    return lines
