"""A result in plain text."""

import textwrap
from typing import Any

import pandas as pd

from featopt.data.task import FEW_LABELS
from featopt.evaluation.holdout import Association, Holdout
from featopt.evaluation.resampling import SIGNIFICANCE, Figure
from featopt.features.feature import Feature
from featopt.features.rubric import anchors_of
from featopt.fitted.record import RunRecord
from featopt.report.analysis import effect_in_words, in_words
from featopt.report.tables import feature_table, output_of
from featopt.report.verdict import NO_FEATURE, label_in_words, review_in_words, warnings_about
from featopt.runtime.percent import percent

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
        details = [feature.description, *_describe_coverage(record, feature, row)]
        if record.controls:
            details += filter(None, [describe_adjusted(record, name, row)])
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
    lines += textwrap.wrap(describe_rows(record), _WIDTH)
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


def describe_rows(record: RunRecord) -> str:
    """How many of the user's rows served each purpose. Older results do not know."""
    if "all" not in record.rows:
        return ""
    count = {x: f"{y // (1 + record.target.is_paired):,}" for x, y in record.rows.items()}
    uses = [f"{count['searched']} chose the features"] * bool(record.discovery.trials)
    uses.append(f"{count['fit']}{' of them' * bool(uses)} fitted the model")
    if record.holdout and record.rows["scored"] < record.rows["holdout"]:
        uses.append(f"{count['holdout']} others gave the rates")
        uses.append(f"the latest {count['scored']} of those gave the score")
    elif record.holdout:
        uses.append(f"{count['holdout']} others gave the rates and the score")
    return (
        f"Of your {count['all']} rows, {', '.join(uses)}, and {count['shares']} gave the shares. "
        "Figures are weighted to stand for all the rows."
    )


def describe_contrast(record: RunRecord, feature: Feature, row: Any) -> str:
    """The label with and without a feature, from its `row` of the features' table."""
    if pd.isna(row["with_feature"]) or pd.isna(row["without_feature"]):
        return ""
    subject = record.target.mean_in_words(row["label_description"])
    sides = (" with it", " without")
    if feature.type not in ("bool", "literal"):
        sides = (f" where it is over {record.contrasts[feature.name].threshold:.3g}", " elsewhere")
    form = "{:.3g}".format if record.target.is_ordered else percent
    upper, lower = (
        in_words(_figure_in(row, name), form, side)
        for name, side in zip(("with_feature", "without_feature"), sides, strict=True)
    )
    return f"{subject}: {upper}, {lower}"


def describe_adjusted(record: RunRecord, name: str, row: Any) -> str:
    """Empty if no rows could measure it."""
    if name not in record.analysis.adjusted and name not in record.analysis.rates:
        return ""
    subject = record.target.mean_in_words(row["label_description"])
    effect = effect_in_words(record, record.analysis.adjusted.get(name))
    unit = "" if row["type"] in ("bool", "literal") else " per unit"
    held = "the controls and " * bool(record.controls)
    return f"effect on {subject}{unit}, with {held}the other features held equal: {effect}"


def describe_share(row: Any) -> str:
    return in_words(_figure_in(row, "coverage"), after=" of texts")


def describe_p_value(p_value: float) -> str:
    """Never rounded across the level that confirms a feature."""
    if p_value < 0.001:
        return "p < 0.001"
    return f"p = {max(p_value, SIGNIFICANCE + 0.001) if p_value > SIGNIFICANCE else p_value:.3f}"


def _figure_in(row: Any, name: str) -> Figure:
    return Figure(value=row[name], interval=(row[f"{name}_low"], row[f"{name}_high"]))


def _describe_coverage(record: RunRecord, feature: Feature, row: Any) -> list[str]:
    category = f"{row['column'].partition('=')[2]}: " * (feature.type == "literal")
    chosen = f"; chosen in {row['frequency']:.0%} of resamples" * pd.notna(row["frequency"])
    lines = [f"{category}in {describe_share(row)}{chosen}", describe_contrast(record, feature, row)]
    return list(filter(None, lines))


def _describe_association(record: RunRecord, found: Association) -> str:
    low, high = found.interval
    side = output_of(record, found)
    return (
        f"r = {found.correlation:+.2f} with {label_in_words(record, side)} "
        f"({low:+.2f} to {high:+.2f}), {describe_p_value(found.p_value)}"
        + ", unconfirmed"
        * (found.p_value > SIGNIFICANCE)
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
