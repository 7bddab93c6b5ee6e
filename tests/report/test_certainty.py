"""SHAP's own object, how sure the list is, and what it leaves out."""

import html

import matplotlib.pyplot as plt
import numpy as np
import pytest
import shap
from scipy.special import logit
from scripted import make_rows, run, says

from featopt.report.unexplained import unexplained_shares, unexplained_table


def listing(*words, rows=None):
    return run(rows=rows, method="pooled", features=list(map(says, words)), n_features=len(words))


def test_shap_values_add_up_to_the_prediction_and_shap_can_plot_them():
    result, texts = listing("refund", "broken"), make_rows(20, 1)[0]
    found = result.shap_values(texts)
    assert isinstance(found, shap.Explanation)
    odds = logit(result.predict_proba(texts)["urgent"].to_numpy())
    assert found.values.sum(axis=1) + found.base_values == pytest.approx(odds)
    assert result.shap_values().shape == result.values.shape
    shap.plots.beeswarm(found, show=False)
    assert {x.get_text() for x in plt.gcf().axes[0].get_yticklabels()} == set(result.values)
    plt.close("all")


def test_with_several_classes_shap_values_have_an_axis_for_them():
    texts, _ = make_rows()
    labels = ["money" if "refund" in x else "damage" if "broken" in x else "rest" for x in texts]
    found = listing("refund", "broken", rows=(texts, labels)).shap_values(["a refund"])
    assert found[0, "says_refund", "money"].values > 0 > found[0, "says_refund", "rest"].values


def test_a_missing_cause_shows_as_unexplained_signal_with_its_texts(tmp_path):
    whole, part = listing("refund", "broken"), listing("refund")
    assert unexplained_shares(whole._state)["tfidf"] < 0.05
    assert unexplained_shares(part._state)["tfidf"] > 0.4
    assert unexplained_table(whole._state).empty
    shown = unexplained_table(part._state)
    assert len(shown) == 5 and shown.text.str.contains("broken").all()
    assert set(shown.index) <= set(part.values.index)  # so the holdout stays unread
    part.report(tmp_path / "report.html")
    assert shown.text.iloc[0] in (tmp_path / "report.html").read_text()


def test_the_report_gives_selection_frequencies_and_the_unchosen(tmp_path):
    result = run(method="pooled")
    result.report(tmp_path / "report.html")
    page = html.unescape((tmp_path / "report.html").read_text())
    unchosen = [each for each in result.candidates if each not in result.features]
    assert unchosen and all(each.description in page for each in unchosen)
    assert page.count("of resamples") == len(result.features)
    assert np.all([each.frequency > 0.5 for each in result._record.discovery.stability.values()])
