"""A result's figures as DataFrames. A table that a result has no data for is left out."""

import numpy as np
import pandas as pd

from featopt.evaluation.holdout import Association, Holdout
from featopt.evaluation.importance import against_other_classes
from featopt.features.encoding import column_places
from featopt.features.feature import Feature
from featopt.state import State
from featopt.store.run_folder import RunRecord

_EXAMPLES = 3  # at each end


def all_tables(state: State) -> dict[str, pd.DataFrame]:
    record = state.record
    tables = {
        "features": feature_table(record),
        "scores": score_table(record.holdout) if record.holdout else None,
        "examples": example_table(state),
        "predictions": (predictions := prediction_table(state)),
        "confusion": None if predictions is None else confusion_table(record, predictions),
        "trials": trial_table(record),
        "rejected": rejection_table(record),
        "cost": pd.DataFrame([dict(record.cost)]),
    }
    return {name: table for name, table in tables.items() if table is not None}


def strongest_first(record: RunRecord) -> list[Feature]:
    return sorted(record.discovery.features, key=lambda each: -record.importance[each.name].shap)


def feature_table(record: RunRecord) -> pd.DataFrame:
    """A literal is described by its category that weighs most."""
    features = record.discovery.features
    weights = against_other_classes(np.transpose(record.model.weights))
    rows = {}
    for feature, own in zip(features, column_places(features), strict=True):
        place = int(np.abs(weights[own]).max(axis=1).argmax())
        column, effects = feature.columns[place], weights[own][place]
        found = record.holdout.associations.get(column) if record.holdout else None
        side = _side(record, effects, found)
        rows[feature.name] = {
            "description": feature.description,
            "type": feature.type,
            "column": column,
            "label": str(record.classes[side]) if record.classes else "score",
            "effect": effects[side],
            "correlation": found.correlation if found else np.nan,
            "low": found.interval[0] if found else np.nan,
            "high": found.interval[1] if found else np.nan,
            "p_value": found.p_value if found else np.nan,
            **dict(record.importance[feature.name]),
        }
    order = [each.name for each in strongest_first(record)]
    return pd.DataFrame.from_dict(rows, orient="index").loc[order].rename_axis("feature")


def _side(record: RunRecord, effects: np.ndarray, found: Association | None) -> int:
    if found and record.classes:
        return list(map(str, record.classes)).index(found.label)
    return int(effects.argmax())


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
    fit, values = state.rows.fit, state.values_on(state.rows)
    labels, distinct, rows = fit.labels, ~pd.Series(fit.texts).duplicated(), []
    for name, column in feature_table(state.record)["column"].items():
        own = values.loc[distinct, column].dropna()
        for end, chosen in (("highest", own.nlargest), ("lowest", own.nsmallest)):
            rows += [
                (name, end, x, labels[at], fit.texts[at]) for at, x in chosen(_EXAMPLES).items()
            ]
    return pd.DataFrame(rows, columns=["feature", "end", "value", "label", "text"])


def prediction_table(state: State) -> pd.DataFrame | None:
    """The holdout, by position in the input that it came from."""
    if state.rows is None or (holdout := state.rows.holdout) is None:
        return None
    outputs = state.record.model.outputs(state.rows.holdout_values.to_numpy())
    classes = holdout.classes
    columns = {
        "actual": holdout.labels if classes else holdout.targets,
        "predicted": [classes[at] for at in outputs.argmax(axis=1)] if classes else outputs,
    }
    return pd.DataFrame(columns, index=pd.Index(holdout.rows, name="row")).sort_index()


def confusion_table(record: RunRecord, predictions: pd.DataFrame) -> pd.DataFrame | None:
    if not record.classes:
        return None
    counts = pd.crosstab(predictions["actual"].to_numpy(), predictions["predicted"].to_numpy())
    counts = counts.reindex(index=record.classes, columns=record.classes, fill_value=0)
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
