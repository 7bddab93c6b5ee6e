"""A result in plain text."""

import textwrap

from featopt.evaluation.holdout import Association, Holdout
from featopt.features.feature import Feature
from featopt.features.rubric import anchors_of
from featopt.report.tables import strongest_first
from featopt.report.verdict import warnings_about
from featopt.store.run_folder import RunRecord

_WIDTH = 100


def describe_run(record: RunRecord) -> str:
    cost = record.cost
    lines = [f"Features found by {record.method} at effort {record.effort}, strongest first:"]
    associations = record.holdout.associations if record.holdout else {}
    for feature in strongest_first(record):
        lines.append(f"  {feature.name} ({describe_kind(feature)})")
        lines += textwrap.wrap(
            feature.description, _WIDTH, initial_indent=" " * 6, subsequent_indent=" " * 6
        )
        lines += [
            _describe_association(column.removeprefix(feature.name), associations[column])
            for column in feature.columns
            if column in associations
        ]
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


def _describe_association(category: str, found: Association) -> str:
    low, high = found.interval
    subject = f"{category.removeprefix('=')}: " if category else ""
    return (
        f"      {subject}r = {found.correlation:+.2f} with {found.label} "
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
