import numpy as np
import pandas as pd
import pytest

from featopt import Feature
from featopt.features.encoding import encode, typed_table

TONE = Feature(name="tone", type="literal", values=["warm", "cold"], description="The tone.")


def test_a_feature_survives_json():
    assert Feature.model_validate_json(TONE.model_dump_json()) == TONE


def test_a_hand_written_feature_needs_little():
    feature = Feature(name="links", type=int, description="How many links there are.", values=None)
    assert (feature.type, feature.question) == ("int", "How many links there are.")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"name": "Has Link"}, "snake_case"),
        ({"type": "str"}, "'bool', 'int', 'float' or 'literal'"),
        ({"type": "literal", "values": ["one"]}, "two or more distinct"),
        ({"type": "literal", "values": ["one", "One"]}, "two or more distinct"),
        ({"type": "float", "values": ["a", "b"]}, "only a literal or an int"),
        ({"description": " "}, "description"),
    ],
)
def test_a_malformed_feature_is_refused(fields, message):
    with pytest.raises(ValueError, match=message):
        Feature(**{"name": "link", "description": "It has a link."} | fields)


def test_typed_values_come_back_from_their_columns_and_missing_stays_missing():
    features = [TONE, *(Feature(name=t, type=t, description="x") for t in ("bool", "int", "float"))]
    values = ["cold", True, 3, 0.5]
    row = [x for pair in zip(features, values, strict=True) for x in encode(*pair)]
    table = pd.DataFrame([row, [np.nan] * 5], columns=[*TONE.columns, "bool", "int", "float"])
    typed = typed_table(features, table)
    assert TONE.columns == ["tone=warm", "tone=cold"]
    assert typed.iloc[0].tolist() == values
    assert typed.iloc[1].isna().all()
