import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from featopt import Feature
from featopt.features.encoding import encode, typed_table
from featopt.features.naming import check_features

TONE = Feature(name="tone", type="literal", values=["warm", "cold"], description="The tone.")


words = st.text(st.characters(codec="utf-8"), min_size=1).filter(lambda text: text.split())


@given(
    st.from_regex(r"[a-z][a-z0-9_]*", fullmatch=True),
    words,
    st.lists(words, min_size=2, max_size=5, unique_by=lambda text: text.strip().casefold()),
)
def test_any_feature_survives_json_and_its_values_their_columns(name, description, values):
    feature = Feature(name=name, type="literal", description=description, values=values)
    assert Feature.model_validate_json(feature.model_dump_json()) == feature
    table = pd.DataFrame([encode(feature, x) for x in feature.values], columns=feature.columns)
    assert typed_table([feature], table)[name].tolist() == list(feature.values)


@given(st.lists(words, max_size=5))
def test_any_statements_become_features_with_names_of_their_own(statements):
    names = [feature.name for feature in check_features(statements * 2)]
    assert len(set(names)) == 2 * len(statements)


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
