import pandas as pd
import pytest
from scripted import Script, make_rows, moody, run, says
from test_cli import featopt as command  # noqa: F401

import featopt
from featopt.errors import InputError
from featopt.fitted.outputs import export_codebook
from featopt.tables.codebook import Codebook, as_codebook

TEXTS = make_rows(40)[0]


def test_values_evidence_and_a_review_need_no_labels():
    texts, script = pd.Series(["Hi. A refund, now.", "", *TEXTS], range(7, 49)), Script()
    measured = featopt.measure(texts, [says("refund")], reader=script.lm())
    assert script.requests == script.sent("answerer")
    assert measured.values.says_refund.drop(8).eq(texts.drop(8).str.contains("refund")).all()
    assert measured.values.loc[8].isna().all()
    assert measured.evidence().says_refund.loc[7:8].tolist() == ["A refund, now.", ""]
    sheet = measured.review()
    checked = measured.review(sheet.assign(answer=sheet.text.str.contains("refund|broken")))
    assert checked.reviews.precision.item() == 1 > checked.reviews.recall.item()


def test_a_results_codebook_keeps_its_cuts_for_the_same_reader_only(tmp_path):
    lm = Script(answerer=moody()).lm()
    result = run(lm=lm, method="pooled", features=[says("refund")], n_features=1)
    book = result.codebook(path := tmp_path / "codebook.csv")
    assert featopt.measure(TEXTS[:3], str(path), reader=lm).cuts.equals(result.cuts)
    other = featopt.measure(TEXTS[:3], book.assign(reader="another"), reader=lm)
    assert other.cuts.item() == 0.5 != result.cuts.item()
    assert "set anew" in other.notes[0]
    with pytest.raises(InputError, match="exists"):
        result.codebook(path)


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "json", "parquet"])
def test_every_kind_of_feature_survives_the_file(tmp_path, suffix):
    features = [
        says("red"),
        featopt.Feature(name="way", type="literal", description="- How.", values=("a|b", "c, d")),
        featopt.Feature(name="level", type="int", description="Level.", values=("1", "2")),
        featopt.Feature(
            name="size", type="int", description="Size.", code="def measure(text):\n  return 1"
        ),
    ]
    book = Codebook(features, {"says_red": 0.25}, "model")
    export_codebook(book, path := tmp_path / f"book.{suffix}", False)
    assert as_codebook(path) == book


def test_a_codebook_as_a_person_writes_it():
    table = pd.DataFrame(
        {"Name": ["Broken item", None], "Description": ["It broke.", "The tone."], "Owner": "me"}
    )
    first, second = as_codebook(table.assign(Values=["", "warm, cold"])).features
    assert (first.name, second.name, second.values) == ("broken_item", "tone", ("warm", "cold"))
    with pytest.raises(InputError, match="Row 0 of the codebook has the cut '50%'"):
        as_codebook(table.assign(cut="50%"))


def test_the_command(command, server, tmp_path):  # noqa: F811
    (tmp_path / "book.csv").write_text("name;description\nrefund;The text has the word refund.\n")
    common = ["measure", "train.csv", "--text", "body", "--codebook", "book.csv", "--reader"]
    status, shown, _ = command(
        *common, server.url, "--out", "v.csv", "--evidence", "--review", "r.csv"
    )
    values = pd.read_csv("v.csv")
    assert status == 0 and f"in {values.refund.mean():.0%} of texts" in shown
    assert values.refund.eq(values["evidence:refund"].notna()).all() and values.refund.any()
    sheet = pd.read_csv("r.csv")
    sheet.assign(answer=sheet.text.str.contains("refund")).to_csv("r.csv", index=False)
    assert "precision 100%" in command(*common, server.url, "--answers", "r.csv")[1]
    assert command(*common, server.url, "--out", "book.csv")[0] == 2


def test_a_column_of_codes_names_the_features_and_is_not_run():
    table = pd.DataFrame({"Code": ["LONG WAIT", "2.1", "cost/fee"], "Description": list("abc")})
    features = as_codebook(table).features
    assert [each.name for each in features] == ["long_wait", "code_2_1", "cost_fee"]
    named = as_codebook(table.assign(Name=list("xyz"))).features
    assert [each.name for each in named] == list("xyz")
    assert not any(each.code for each in features + named)
