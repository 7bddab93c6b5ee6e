"""Why one text got its prediction."""

import numpy as np
import pandas as pd

from featopt.evaluation.importance import against_other_classes, feature_shap_values
from featopt.features.encoding import typed_table
from featopt.fitted.record import RunRecord


def explain_values(
    record: RunRecord, values: pd.DataFrame, evidence: dict[str, str]
) -> pd.DataFrame:
    """`values` has one row."""
    features, model, numbers = record.discovery.features, record.model, values.to_numpy()
    outputs = np.atleast_1d(model.outputs(numbers)[0])
    chosen = int(outputs.argmax())
    shap_values = against_other_classes(feature_shap_values(features, model, numbers))
    contributions = shap_values[0, :, chosen]
    likeliest = typed_table(features, values).iloc[0]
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
    (prediction,) = record.target.decode(record.target.predict(outputs[None]))
    base = against_other_classes(np.array(model.intercepts))[chosen]
    table.attrs = {"prediction": prediction, "base": float(base)}
    return table.rename_axis(columns=f"Predicted: {record.target.prediction_in_words(outputs)}")
