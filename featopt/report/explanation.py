"""Why texts get their predictions."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from featopt.evaluation.importance import feature_shap_values, main_columns
from featopt.features.encoding import typed_table
from featopt.fitted.record import RunRecord

if TYPE_CHECKING:
    import shap


def explain_values(
    record: RunRecord, values: pd.DataFrame, evidence: dict[str, str]
) -> pd.DataFrame:
    """`values` has one row."""
    features, model, numbers = record.discovery.features, record.model, values.to_numpy()
    target, even = record.target, model.outputs(numbers)
    decided, outputs = model.decided(even), target.with_priors(even, record.class_shares)
    chosen = int(decided.argmax())
    shap_values = model.relative(feature_shap_values(features, model, numbers))
    contributions = shap_values[0, :, chosen]
    likeliest = typed_table(features, values).iloc[0].astype(object)
    if record.target.is_paired:  # a category is not one side's, so its main column stands for it
        likeliest[:] = numbers[0, main_columns(features, model)]
    table = pd.DataFrame(
        {
            "description": [each.description for each in features],
            "value": [
                (likeliest if x.type == "literal" else values.iloc[0])[x.name] for x in features
            ],
            "contribution": contributions,
            "share": contributions / (np.abs(contributions).sum() or 1),
            "evidence": [evidence.get(each.name, "") for each in features],
        },
        index=[each.name for each in features],
    )
    table = table.sort_values("contribution", key=abs, ascending=False)
    (prediction,) = target.decode(target.predict(decided))
    table.attrs = {"prediction": prediction, "base": float(_base(record)[chosen])}
    in_words = target.prediction_in_words(np.atleast_1d(decided[0]), np.atleast_1d(outputs[0]))
    return table.rename_axis(columns=f"Predicted: {in_words}")


def _base(record: RunRecord) -> np.ndarray:
    """What the contributions add to, so that they give the probabilities of `predict_proba`."""
    priors = record.target.prior_sums(record.class_shares) if record.class_shares else 0
    return record.model.relative(np.array(record.model.intercepts) + priors)


def shap_explanation(record: RunRecord, values: pd.DataFrame) -> "shap.Explanation":
    import shap  # it takes seconds

    features, model, numbers = record.discovery.features, record.model, values.to_numpy()
    pushes = model.relative(feature_shap_values(features, model, numbers))
    base = np.tile(_base(record), (len(numbers), 1))
    names = list(map(str, record.target.output_names))
    # shap's plots take one output, and of two classes each is the other's mirror.
    is_single = len(names) == 1 or record.target.is_two_sided
    return shap.Explanation(
        values=pushes[..., -1] if is_single else pushes,
        base_values=base[:, -1] if is_single else base,
        data=numbers[:, main_columns(features, model)],
        feature_names=[each.name for each in features],
        output_names=None if is_single else names,
    )
