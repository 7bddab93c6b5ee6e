"""A result's figures as DataFrames. A table that a result has no data for is left out."""

import numpy as np
import pandas as pd
from sklearn.metrics import precision_recall_fscore_support

from featopt.data.dataset import Dataset
from featopt.data.sampling import weighted
from featopt.data.task import FEW_LABELS
from featopt.evaluation.holdout import Holdout
from featopt.evaluation.importance import main_columns
from featopt.evaluation.review import Review
from featopt.features.encoding import is_scored
from featopt.features.feature import Feature
from featopt.fitted.record import RunRecord
from featopt.fitted.state import QUOTED_TEXTS, State
from featopt.report.analysis import analysis_tables, figure_columns
from featopt.report.reasons import Reason, reason_as_read, reason_table, reasons_of
from featopt.report.unexplained import unexplained_table
from featopt.report.verdict import label_in_words
from featopt.search.base import Standing

_NEAR_THE_CUT = 2  # texts on each side
_UNCOVERED = 5


def all_tables(state: State) -> dict[str, pd.DataFrame]:
    record = state.record
    tables = {
        "reasons": reason_table(record, reasons := reasons_of(record)) if state.features else None,
        "features": feature_table(record),
        "scores": score_table(record.holdout) if record.holdout else None,
        "reviews": review_table(record.reviews),
        **analysis_tables(record, [each.name for each in strongest_first(record)]),
        "examples": example_table(state),
        "predictions": (predictions := prediction_table(state)),
        "confusion": None if predictions is None else confusion_table(record, predictions),
        "tags": None if predictions is None else tag_table(state),
        "uncovered": uncovered_table(state, reasons) if state.features else None,
        "unexplained": unexplained_table(state),
        "trials": trial_table(record),
        "unchosen": unchosen_table(record),
        "rejected": rejection_table(record),
        "cost": pd.DataFrame([dict(record.cost)]),
    }
    return {name: table for name, table in tables.items() if table is not None}


def strongest_first(record: RunRecord) -> list[Feature]:
    return sorted(record.discovery.features, key=lambda each: -record.importance[each.name].shap)


def feature_table(record: RunRecord) -> pd.DataFrame:
    """Strongest first, and class by class if those are many. A literal is described by its
    category that weighs most."""
    features = record.discovery.features
    weights = record.model.relative(np.transpose(record.model.weights))
    rows = {}
    for feature, place in zip(features, main_columns(features, record.model), strict=True):
        reason = reason_as_read(record, feature, place)
        column, side = reason.column, reason.output
        found = record.holdout.associations.get(column) if record.holdout else None
        coverage = record.analysis.shares.get(feature.name)
        stability = record.discovery.stability.get(feature.name)
        rows[feature.name] = {
            "description": feature.description,
            "type": feature.type,
            "column": column,
            "label": str(record.target.output_names[side]),
            "label_description": label_in_words(record, side),
            "effect": weights[place][side],
            "correlation": found.correlation if found else np.nan,
            "low": found.interval[0] if found else np.nan,
            "high": found.interval[1] if found else np.nan,
            "p_value": found.p_value if found else np.nan,
            **figure_columns("adjusted", record.analysis.adjusted.get(feature.name)),
            **dict(record.importance[feature.name]),
            **figure_columns("coverage", coverage),
            "coverage": record.importance[feature.name].coverage,
            **figure_columns("with_feature", reason.rates[0]),
            **figure_columns("without_feature", reason.rates[1]),
            "cut": (record.cuts or {}).get(feature.name, np.nan),
            "frequency": stability.frequency if stability else np.nan,
            "equivalents": " ".join(stability.equivalents) if stability else "",
        }
    order = [each.name for each in strongest_first(record)]
    if len(record.classes) > FEW_LABELS:
        labels = list(dict.fromkeys(rows[name]["label"] for name in order))
        order.sort(key=lambda name: labels.index(rows[name]["label"]))
    return pd.DataFrame.from_dict(rows, orient="index").loc[order].rename_axis("feature")


def review_table(reviews: dict[str, Review]) -> pd.DataFrame | None:
    rows: dict[str, dict[str, float]] = {}
    for column, review in reviews.items():
        row = rows[column] = {"answers": review.answers}
        for name in ("precision", "recall", "prevalence"):
            found = getattr(review, name)
            figures = (found.value, *found.interval) if found else (np.nan,) * 3
            row |= zip((name, f"{name}_low", f"{name}_high"), figures, strict=True)
        if both := review.agreement:
            row |= {"agreement": both.share, "kappa": np.nan if both.kappa is None else both.kappa}
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("feature") if rows else None


def score_table(holdout: Holdout) -> pd.DataFrame:
    rows = {"features": (holdout.score, *holdout.interval, np.nan, np.nan, np.nan)}
    if both := holdout.with_encoder:
        low, high = both.gain_interval
        rows["with_encoder"] = (both.score, *both.interval, -both.gain, -high, -low)
    for name, each in holdout.baselines.items():
        rows[name] = (each.score, *each.interval, each.lead, *each.lead_interval)
    columns = ["score", "low", "high", "lead", "lead_low", "lead_high"]
    return pd.DataFrame.from_dict(rows, orient="index", columns=columns).rename_axis("model")


def example_table(state: State) -> pd.DataFrame | None:
    """Training texts only, so that reading them does not spend the holdout."""
    if state.rows is None:
        return None
    record, fit, values = state.record, state.rows.fit, state.values_on(state.rows)
    by_name, labels, rows = {each.name: each for each in state.features}, fit.labels, []
    for name, row in feature_table(record).iterrows():
        column = row["column"]
        scores = state.distinct_scores(column)
        ends = {
            "highest": state.highest_rows(column),
            "lowest": scores.nsmallest(QUOTED_TEXTS).index,
        }
        if is_scored(by_name[name]) and record.reader.is_soft:
            is_above = scores > record.cut_of(name)
            ends["just above the cut"] = scores[is_above].nsmallest(_NEAR_THE_CUT).index
            ends["just below the cut"] = scores[~is_above].nlargest(_NEAR_THE_CUT).index
        for end, at in ((end, at) for end, own in ends.items() for at in own):
            text, value = fit.texts[at], values[column][at]
            span = record.rationales.get(name, {}).get(fit.rows[at]) if value > 0 else None
            evidence = text[slice(*span)] if span else ""
            rows.append((name, end, value, labels[at], text, scores[at], evidence))
    columns = ["feature", "end", "value", "label", "text", "raw", "evidence"]
    return pd.DataFrame(rows, columns=columns)


def uncovered_table(state: State, reasons: list[Reason]) -> pd.DataFrame | None:
    """Training texts of the first reason's class that have none of the reasons for it."""
    record, output = state.record, reasons[0].output
    if state.rows is None or not (cover := record.analysis.cover.get(output)):
        return None
    fit, values = state.rows.fit, state.values_on(state.rows)
    is_covered = np.any([x.holds(values) for x in reasons if x.feature.name in cover.features], 0)
    rows = np.flatnonzero((fit.target.ideal_outputs(fit.targets)[:, output] > 0) & ~is_covered)
    table = pd.DataFrame({"text": fit.take(rows).texts}, pd.Index(fit.rows[rows], name="row"))
    return table.drop_duplicates().head(_UNCOVERED).assign(label=label_in_words(record, output))


def prediction_table(state: State) -> pd.DataFrame | None:
    """The scored rows, by position in the input. Their weights make them stand for all rows."""
    if (scored := _scored(state)) is None:
        return None
    holdout, predicted = scored
    decode = holdout.target.decode
    columns = {
        "actual": decode(holdout.targets),
        "predicted": decode(predicted),
        "weight": holdout.weights,
    }
    table = pd.DataFrame(columns, index=pd.Index(holdout.rows, name="row")).sort_index()
    if holdout.target.is_paired:  # the row of the second text has the pair in the user's order
        return table.iloc[1::2].rename(index=lambda row: row // 2)
    return table


def _scored(state: State) -> tuple[Dataset, np.ndarray] | None:
    """The rows that the holdout's score is of, and their predictions."""
    if (rows := state.rows) is None or rows.holdout is None:
        return None
    scored = weighted(rows.holdout).where(rows.is_scored)
    values = state.record.values_of(rows.holdout_raw).to_numpy()[rows.is_scored]
    return scored, scored.target.predict(state.record.model.decided_on(values, scored))


def tag_table(state: State) -> pd.DataFrame | None:
    """On the holdout."""
    if not (state.record.target.is_multilabel and (scored := _scored(state))):
        return None
    holdout, predicted = scored
    rows = [
        precision_recall_fscore_support(
            *both, average="binary", sample_weight=holdout.weights, zero_division=np.nan
        )[:3]
        for both in zip(holdout.targets.T, predicted.T, strict=True)
    ]
    table = pd.DataFrame(rows, state.record.classes, ["precision", "recall", "f1"])
    return table.assign(rows=holdout.targets.sum(axis=0)).rename_axis("tag")


def confusion_table(record: RunRecord, predictions: pd.DataFrame) -> pd.DataFrame | None:
    """In rows of the holdout, as if it had been drawn in the data's own proportions."""
    target = record.target
    if target.is_ordered or target.is_paired or target.is_multilabel:
        return None
    actual, predicted, weights = (
        predictions[x].to_numpy() for x in ("actual", "predicted", "weight")
    )
    counts = pd.crosstab(actual, predicted, weights, aggfunc="sum").fillna(0)
    counts = counts.reindex(index=record.classes, columns=record.classes, fill_value=0)
    counts = counts.round().astype(int) if np.ptp(weights) < 1e-9 else counts
    return counts.rename_axis(index="actual", columns="predicted")


def trial_table(record: RunRecord) -> pd.DataFrame:
    discovery = record.discovery
    return pd.DataFrame(
        dict(trial)
        | {
            "instruction": discovery.instructions[trial.instruction],
            "features": [feature.name for feature in trial.features],
        }
        for trial in discovery.trials
    )


def unchosen_table(record: RunRecord) -> pd.DataFrame:
    """Why each lost, and its rough figures. An older result has only `equivalent_to`."""
    found = record.discovery
    listed = {x.name: found.stability[x.name] for x in found.features if x.name in found.stability}
    like = {words: name for name, each in listed.items() for words in each.equivalents}
    rows = []
    for each in (x for x in found.candidates if x not in found.features):
        twin, own = like.get(each.description, ""), found.standings.get(each.description)
        own = own or Standing(reason=twin and f"much like {twin}")
        label = "" if own.output is None else label_in_words(record, own.output)
        rows.append((each.name, each.description, twin, own.share, label, own.effect, own.reason))
    columns = ["feature", "description", "equivalent_to", "share", "label", "effect", "reason"]
    return pd.DataFrame(rows, columns=columns).astype({"share": float, "effect": float})


def rejection_table(record: RunRecord) -> pd.DataFrame:
    rows = [
        (each.name, each.feature.description if each.feature else "", each.reason)
        for each in record.discovery.rejected
    ]
    return pd.DataFrame(rows, columns=["feature", "description", "reason"])


def agreement_table(record: RunRecord) -> pd.DataFrame | None:
    if record.distilled is None:
        return None
    agreement, features = record.distilled.agreement, record.discovery.features
    figures = {x.name: dict(agreement[x.name]) for x in features if x.name in agreement}
    return pd.DataFrame.from_dict(figures, orient="index", dtype=float).rename_axis("feature")
