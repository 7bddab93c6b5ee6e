"""What a stored result may send, hold and replace."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from scripted import TASK, Script, make_rows, run, says
from sklearn.base import clone
from test_cli import featopt as command  # noqa: F401

import featopt
from featopt.errors import InputError

TEXTS, LABELS = make_rows()
OWN = {"method": "pooled", "features": [says("refund")], "n_features": 1}
FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def as_another_user(server, tmp_path, monkeypatch):
    """Call it once something is stored. From then on, the server must hear nothing."""

    def switch():
        monkeypatch.setenv("FEATOPT_CONFIG_DIR", str(tmp_path / "other"))
        monkeypatch.setenv("FEATOPT_CACHE_DIR", "none")
        monkeypatch.setenv("FEATOPT_API_KEY", "secret")
        server.headers_seen.clear()

    server.as_vllm()
    return switch


def test_a_stored_address_is_contacted_only_once_this_user_has_named_it(
    server,
    as_another_user,
    command,  # noqa: F811
    tmp_path,
):
    result = run(lm=server.url, run_dir=tmp_path / "run", **OWN)
    pickled, state = pickle.dumps(result), featopt.FeatureExtractor(result).dump_state()
    assert featopt.load("run").predict(["A refund."]).item() == "urgent"
    as_another_user()
    (extractor := featopt.FeatureExtractor()).load_state(state)
    for use in (
        featopt.load("run").predict,
        pickle.loads(pickled).transform,
        lambda texts: extractor(texts[0]),
        lambda _: featopt.load("run").refit(add="It is red."),
        lambda _: featopt.load("run").continue_search(),
    ):
        with pytest.raises(InputError, match=f"would send your texts.*{server.url}.*name it once"):
            use(["My secret refund."])
    status, _, error = command("predict", "run", "train.csv", "--text", "body", "--out", "out.csv")
    assert status == 2 and server.url in error
    assert not server.headers_seen

    featopt.load("run", reader=server.url)
    assert pickle.loads(pickled).predict(["A refund."]).item() == "urgent"


def test_one_unknown_replica_or_proposer_is_enough_to_stop(server, as_another_user, tmp_path):
    run(lm=server.url, run_dir=tmp_path / "run", **OWN)
    stored = json.loads((path := tmp_path / "run/result.json").read_text())
    other = server.url.replace("/v1", "/other/v1")
    stored["sources"]["proposer"] = other
    path.write_text(json.dumps(stored))
    with pytest.raises(InputError, match=f"would send.*{other}"):
        featopt.load(tmp_path / "run").continue_search()
    stored["reader"]["source"] = f"{server.url} , {other.upper()}"
    path.write_text(json.dumps(stored))
    with pytest.raises(InputError, match=r"would send.*OTHER"):
        featopt.load(tmp_path / "run").predict(["Hello."])


def test_a_pickled_estimator_fits_in_this_users_workers_and_in_no_one_elses(
    server, as_another_user, monkeypatch
):
    pickled = pickle.dumps(featopt.FeatureDiscoverer(TASK, lm=server.url, **OWN))
    worker = "import pickle, sys; print(pickle.loads(sys.stdin.buffer.read()).lm)"
    seen = subprocess.run([sys.executable, "-c", worker], input=pickled, capture_output=True)
    assert seen.stdout.decode().strip() == server.url
    as_another_user()
    theirs = clone(pickle.loads(pickle.dumps(pickle.loads(pickled))))
    with pytest.raises(InputError, match=r"would send.*set_params\(lm="):
        theirs.fit(TEXTS, LABELS)
    assert not server.headers_seen
    monkeypatch.setenv("FEATOPT_ALLOWED_SERVERS", server.url)
    assert theirs.fit(TEXTS, LABELS).transform(["A refund."]).item() == 1


def test_saving_over_answers_or_edits_needs_overwrite(tmp_path):
    result = run(**OWN)
    sheet = result.review()
    result.review(sheet.assign(answer=sheet.text.str.contains("refund"))).save(tmp_path)
    with pytest.raises(InputError, match="answers or edits that this one lacks"):
        result.save(tmp_path)
    reviewed = featopt.load(tmp_path, reader=Script().lm())
    assert reviewed.reviews.answers.item() == 40
    reviewed.refit(reword={"says_refund": "It is about a refund."}).save(tmp_path)
    with pytest.raises(InputError, match="answers or edits"):
        reviewed.save(tmp_path)
    result.save(tmp_path, overwrite=True)
    assert featopt.load(tmp_path).features == result.features


def test_a_fitted_estimators_pickle_holds_no_holdout():
    held = make_rows(40, seed=1)
    step = featopt.FeatureDiscoverer(TASK, lm=Script().lm(), holdout=held, **OWN)
    assert pickle.loads(pickle.dumps(step)).holdout == held  # a worker needs it to fit
    pickled = pickle.dumps(step.fit(TEXTS, LABELS))
    assert not any(text.encode() in pickled for text in held[0])
    assert step.holdout == held and pickle.loads(pickled).result_.holdout.rows == 40


def test_a_result_without_its_rows_holds_no_category_group_or_text(tmp_path):
    people = pd.Series([f"{x}@example.com" for x in "abcd" * 30], name="sender")
    result = run(method="pooled", controls=people, groups=people)
    result.save(tmp_path / "run", with_rows=False)
    stored = b"".join(x.read_bytes() for x in (tmp_path / "run").iterdir()) + pickle.dumps(result)
    assert result.examples and not any(x.encode() in stored for x in ["@example", *TEXTS])
    loaded = featopt.load(tmp_path / "run", reader=Script().lm())
    both = (x.predict_proba(TEXTS, controls=people) for x in (result, loaded))
    assert pd.DataFrame.equals(*both)


def test_an_older_result_predicts_as_it_did_and_forgets_the_names_of_its_categories():
    result, texts, controls, chances = pickle.loads((FIXTURES / "released-v5.pickle").read_bytes())
    found = result.predict_proba(texts, controls=controls, balanced=True)
    assert found.to_numpy().ravel().tolist() == pytest.approx(chances)
    assert result.predict(texts, controls=controls).equals(
        found.idxmax(axis=1).rename("prediction")
    )
    assert b"@example" not in pickle.dumps(result)
    assert "shares and rates are of an older kind" in repr(result)
