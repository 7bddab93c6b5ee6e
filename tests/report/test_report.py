import html
import shutil
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import openpyxl
import optuna
import pytest
from matplotlib.figure import Figure
from scipy.special import logit
from scripted import Script, make_rows, run, run_apo, says
from tickets import sentences

import featopt
from featopt.errors import InputError
from featopt.features.key_words import key_word_feature
from featopt.features.statistics import TEXT_STATISTICS

ATTACK = "<script>alert(1)</script>"
FORMULA = '=HYPERLINK("http://x.invalid", "$\\oops$")'


class Tags(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.found = []
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.found.append((tag, dict(attributes)))


def scored_rows():
    texts, labels = make_rows()
    return texts, [10 * (label == "urgent") + row / 100 for row, label in enumerate(labels)]


def test_the_page_opens_with_the_answer_and_needs_no_network(tmp_path):
    result = run(method=featopt.Pooled(reflect=True), avoid="red")
    page = result.report(tmp_path / "new/report.html").read_text(encoding="utf-8")
    opening = page[: page.index("<h2>")]
    assert "features reach a macro F1 of 1.00" in opening
    assert "clearly above chance" in opening
    assert all(feature.description in opening for feature in result.features)
    assert "<ins>Look for the words" in page
    assert html.escape(result.rejected[0].reason, quote=False).split("'")[0] in page
    links = [x[key] for _, x in Tags(page).found for key in ("src", "href") if key in x]
    assert len(links) == 5
    assert all(link.startswith("data:") for link in links)
    assert result._repr_html_() in page


def test_markup_and_formulas_stay_text(tmp_path):
    texts, labels = make_rows()
    texts = [f"{FORMULA if row % 2 else ATTACK} {text}" for row, text in enumerate(texts)]
    labels = [ATTACK if label == "urgent" else FORMULA for label in labels]
    kind = featopt.Feature(
        name="kind",
        type="literal",
        values=[ATTACK, FORMULA],
        description=ATTACK,
        extraction_prompt=FORMULA,
    )

    def extractor(request):
        answers = Script().extractor(request)["answers"]
        return {
            "answers": answers | {"kind": ATTACK if "red" in request.messages[-1].text else FORMULA}
        }

    result = run(Script(extractor=extractor), (texts, labels), task=ATTACK, features=[kind])
    page = result.report(tmp_path / "report.html").read_text(encoding="utf-8")
    assert "script" not in [tag for tag, _ in Tags(page).found]
    assert page.count(html.escape(ATTACK)) > 5
    workbook = openpyxl.load_workbook(result.export(tmp_path / "tables.xlsx"))
    cells = [cell for sheet in workbook for row in sheet.iter_rows() for cell in row]
    like_formulas = [cell for cell in cells if str(cell.value).startswith("=")]
    assert len(like_formulas) > 10
    assert {cell.data_type for cell in like_formulas} == {"s"}


def test_the_tables_agree_with_the_result():
    texts, labels = make_rows()
    result = run(method="pooled", features=[says("hello"), says("refund")])
    tables = result.tables()
    features = tables["features"]
    assert features.loc["says_refund", "label"] == "urgent"
    assert features.loc["says_hello", "label"] == "calm"
    assert (features.effect > 0).all()
    held = tables["predictions"]
    assert held.actual.tolist() == [labels[row] for row in held.index]
    assert held.predicted.tolist() == result.predict([texts[row] for row in held.index]).tolist()
    assert np.trace(tables["confusion"]) == result.holdout.rows
    quoted = tables["examples"].query("feature == 'says_refund' and end in ('highest', 'lowest')")
    assert quoted.text.str.contains("refund").tolist() == [True] * 3 + [False] * 3
    assert not set(tables["examples"].text) & {texts[row] for row in held.index}
    assert tables["scores"].loc["tfidf", "score"] == result.holdout.baselines["tfidf"].score


@pytest.mark.parametrize(
    ("options", "plots"),
    [
        ({}, {"shap", "scores", "confusion", "search"}),
        ({"rows": scored_rows()}, {"shap", "scores", "predicted", "search"}),
        ({"holdout": None}, {"shap", "search"}),
    ],
)
def test_each_kind_of_run_has_its_plots(options, plots):
    result = run(**options)
    assert set(result.plots()) == plots | {"reasons"}
    assert all(isinstance(plot, Figure) for plot in result.plots().values())
    assert result._repr_html_().count("<img") == len(plots)


def test_a_result_no_better_than_chance_says_so():
    texts, _ = make_rows()
    page = run_apo(rows=(texts, make_rows(seed=5)[1]))._repr_html_()
    assert "do not beat chance" in page
    assert "clearly above chance" not in page


@pytest.mark.parametrize("version", [1, 2])
def test_a_result_from_before_rows_were_kept_has_a_report(tmp_path, version):
    shutil.copytree(Path(__file__).parents[1] / f"fixtures/run-v{version}", tmp_path / "run")
    page = featopt.load(tmp_path / "run")._repr_html_()
    assert "The text has the word refund." in page
    assert "does not hold its rows" in page


def test_the_study_holds_every_trial():
    result = run()
    assert isinstance(result.study, optuna.Study)
    assert [trial.value for trial in result.study.trials] == result.trials.objective.tolist()
    best = result.study.best_params["instruction"]
    assert result.study.user_attrs["instructions"][best] == result.instruction


def test_an_explanation_adds_up_to_the_prediction():
    text = "A refund for the red one."
    result = run()
    explained = result.explain(text)
    assert (explained.index[0], explained.attrs["prediction"]) == ("word_refund", "urgent")
    assert explained.value.to_dict() == result.transform([text]).iloc[0].to_dict()
    assert explained.share.abs().sum() == pytest.approx(1)
    total = explained.attrs["base"] + explained.contribution.sum()
    assert total == pytest.approx(logit(result.predict_proba([text]).urgent[0]))

    result = run(rows=scored_rows())
    explained = result.explain(text)
    total = explained.attrs["base"] + explained.contribution.sum()
    assert total == pytest.approx(result.predict([text])[0])
    with pytest.raises(InputError, match="No value could be read"):
        result.explain("")


def test_reasons_are_ranked_by_what_they_account_for_in_plain_units():
    random = np.random.default_rng(0)
    late, rude, kind, is_long = random.random((4, 4000)) < [[0.4], [0.05], [0.3], [0.3]]
    chances = 0.2 + 0.25 * late + 0.4 * rude - 0.15 * kind + 0.1 * is_long
    labels = np.where(random.random(4000) < chances, "urgent", "calm")
    texts = sentences(random, late=late, rude=rude, kind=kind)
    texts = [text + " and so on" * 4 * int(x) for text, x in zip(texts, is_long, strict=True)]
    own = [TEXT_STATISTICS[0], *(key_word_feature([x]) for x in ("rude", "kind", "late"))]
    result = run(rows=(texts, labels), method="pooled", features=own, n_features=4, holdout=0.5)
    table, is_urgent = result.tables()["reasons"], labels == "urgent"
    assert table.index[:2].tolist() == ["word_late", "word_kind"] and set(table.label) == {"urgent"}
    assert table.statement["word_count"] == "The number of words is over 7."
    assert table.share["word_count"] == pytest.approx(
        np.mean(is_long | (late / 1 + rude + kind > 1)), abs=0.02
    )
    for name, has_it, effect in (("word_late", late, 0.25), ("word_kind", kind, -0.15)):
        row = table.loc[name]
        assert row.accounts_for_low < has_it.mean() * effect < row.accounts_for_high
        assert row.with_it_low < is_urgent[has_it].mean() < row.with_it_high
        assert row.covers_low < has_it[is_urgent].mean() < row.covers_high
    uncovered = result.tables()["uncovered"]
    assert is_urgent[uncovered.index].all() and not uncovered.text.str.contains("late|rude").any()
    none = result._record.analysis.cover[1].none.interval
    assert none[0] < np.mean(~(late | rude | is_long)[is_urgent]) < none[1]
    titles = [each.get_text() for each in result.plots()["reasons"].axes[0].get_yticklabels()]
    assert titles[0] == table.statement.iloc[0] == 'The text has the word "late".'
