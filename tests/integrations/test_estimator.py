"""scikit-learn's own checks skip a transformer of text, so these stand in for them."""

import inspect
import io
import pickle

import dspy
import joblib
import numpy as np
import pandas as pd
import pytest
from scripted import TASK, TINY_ENTAILMENT_MODEL, Script, make_rows
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import featopt
from featopt.data.covariates import COVARIATES
from featopt.errors import InputError

TEXTS, LABELS = make_rows(60)
TABLE = pd.DataFrame({"text": TEXTS, "age": np.arange(60.0)}, index=range(100, 160))


def discoverer(**options):
    usual = {"effort": "quick", "lm": Script().lm()}
    return featopt.FeatureDiscoverer(TASK, **usual | options)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_estimator_cloneable,
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_parameters_default_constructible,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_set_params,
    ],
)
def test_the_checks_that_need_no_numbers(check):
    check("FeatureDiscoverer", featopt.FeatureDiscoverer())


def test_it_takes_every_option_of_optimize_with_the_same_default():
    options = inspect.signature(featopt.optimize).parameters
    own = featopt.FeatureDiscoverer().get_params()
    assert set(options) - set(own) == {
        "texts",
        "labels",
        "groups",
        "run_dir",
        "overwrite",
        *COVARIATES,
    }
    assert {name for name in own if own[name] != options[name].default} == {"task", "holdout"}


def test_fitting_learns_only_attributes_and_keeps_no_holdout():
    step = discoverer()
    with pytest.raises(NotFittedError):
        step.transform(TEXTS)
    with pytest.raises(ValueError, match="requires y"):
        step.fit(TEXTS)
    before = step.get_params()
    values = step.fit_transform(TEXTS, LABELS)
    assert step.get_params() == before
    assert step.result_.holdout is None
    assert values.shape == (60, len(step.get_feature_names_out()))
    assert np.array_equal(step.transform(TEXTS[::-3]), values[::-3])
    assert not hasattr(clone(step), "result_")


@pytest.mark.parametrize("column", ["text", ["text"]])
def test_beside_numeric_columns_with_names_and_index(column):
    columns = ColumnTransformer(
        [("text", discoverer(), column), ("age", StandardScaler(), ["age"])]
    )
    table = columns.set_output(transform="pandas").fit_transform(TABLE, LABELS)
    assert table.index.equals(TABLE.index)
    assert list(table) == list(columns.get_feature_names_out())
    assert table["text__word_refund"].tolist() == TABLE.text.str.contains("refund").tolist()
    assert "age__age" in table


def test_polars_output():
    table = discoverer().set_output(transform="polars").fit_transform(TEXTS, LABELS)
    assert table["word_refund"].to_list() == ["refund" in text for text in TEXTS]


def test_cross_validation_and_a_grid_search():
    pipeline = make_pipeline(discoverer(method="apo"), StandardScaler(), LogisticRegression())
    assert cross_val_score(pipeline, TEXTS, LABELS, cv=2).tolist() == [1, 1]
    grid = {"featurediscoverer__avoid": ["refund", None]}
    search = GridSearchCV(pipeline, grid, cv=2).fit(TEXTS, LABELS)
    assert search.best_params_ == {"featurediscoverer__avoid": None}
    assert search.predict(["A refund."]).tolist() == ["urgent"]


def test_a_pickle_predicts_the_same_and_holds_no_rows(server):
    pipeline = make_pipeline(discoverer(lm=server.url), LogisticRegression()).fit(TEXTS, LABELS)
    joblib.dump(pipeline, stored := io.BytesIO())
    restored = joblib.load(io.BytesIO(stored.getvalue()))
    assert np.array_equal(restored.predict_proba(TEXTS), pipeline.predict_proba(TEXTS))
    assert pipeline[0].result_.examples
    assert not any(text.encode() in stored.getvalue() for text in TEXTS)


def test_a_pickle_holds_no_key_and_no_other_model_takes_its_place(server):
    lm = dspy.LM("hosted_vllm/stub", api_base=server.url, api_key="sk-secret")
    step = discoverer(lm=lm, method=featopt.APO(proposer_lm=lm)).fit(TEXTS, LABELS)
    assert b"sk-secret" in pickle.dumps(lm)
    stored = pickle.dumps(step)
    assert b"sk-secret" not in stored
    restored = pickle.loads(stored)
    with pytest.raises(InputError, match="never pickled"):
        restored.fit(TEXTS, LABELS)
    with pytest.raises(InputError, match=r"your own dspy\.LM"):
        restored.transform(TEXTS)
    assert np.array_equal(restored.set_params(lm=lm).transform(TEXTS), step.transform(TEXTS))


def test_a_pickle_holds_no_weights():
    step = discoverer(method="pooled", reader=TINY_ENTAILMENT_MODEL).fit(TEXTS, LABELS)
    stored = pickle.dumps(step)
    assert len(stored) < 100_000
    assert np.array_equal(pickle.loads(stored).transform(TEXTS[:3]), step.transform(TEXTS[:3]))
