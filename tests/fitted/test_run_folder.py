import json
import shutil
from pathlib import Path

import pytest
from scripted import Script, run, says

import featopt
from featopt.errors import InputError
from featopt.fitted.record import FORMAT_VERSION
from featopt.store.cache import FILE_NAME

FIXTURES = Path(__file__).parents[1] / "fixtures"
NEW = ["A refund, please.", "Hello."]


def test_a_loaded_result_is_the_saved_one(server, tmp_path):
    result = run(lm=server.url)
    result.save(tmp_path / "run")
    loaded = featopt.load(tmp_path / "run")
    assert loaded._record == result._record
    assert loaded.values.equals(result.values)
    assert loaded.predict_proba(NEW).equals(result.predict_proba(NEW))


def test_the_summary_has_the_outcome_and_no_example_text(tmp_path):
    result = run(run_dir=tmp_path)
    written = (tmp_path / "summary.json").read_text()
    summary = json.loads(written)
    assert (summary["format_version"], summary["stop_reason"]) == (FORMAT_VERSION, "completed")
    assert [featopt.Feature(**each) for each in summary["features"]] == result.features
    assert summary["rejected"] == []
    assert {"metric", "score", "interval", "baselines", "beats_chance"} <= set(summary["holdout"])
    assert {"seconds", "reads", "cached_reads", "tokens"} <= set(summary["cost"])
    assert not any(text in written for text, _ in result.examples)


def test_a_result_of_ones_own_lm_asks_for_a_reader_and_warns_of_another(server, tmp_path):
    run(run_dir=tmp_path)
    with pytest.raises(InputError, match="reader="):
        featopt.load(tmp_path).transform(NEW)
    with pytest.warns(UserWarning, match="model was scripted, is stub"):
        featopt.load(tmp_path, reader=server.url)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("result.json", '{"format_version": 99}', "Upgrade featopt"),
        ("result.json", '{"format_version": 1', "damaged"),
        ("result.json", '{"format_version": 1}', "damaged"),
        ("values.parquet", "", "damaged"),
    ],
)
def test_a_newer_or_damaged_result_is_refused(tmp_path, name, content, message):
    shutil.copytree(FIXTURES / "run-v1", tmp_path / "run")
    (tmp_path / "run" / name).write_text(content)
    with pytest.raises(InputError, match=message):
        featopt.load(tmp_path / "run")


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_every_format_of_result_still_opens(version):
    result = featopt.load(FIXTURES / f"run-v{version}", reader=Script().lm("fixture"))
    assert says("refund") in result.features
    assert result.holdout.score == 1
    assert len(result.values) == 30
    assert result.predict(NEW).tolist() == ["urgent", "calm"]


def test_stored_cuts_and_reviews_still_apply():
    result = featopt.load(FIXTURES / "run-v4", reader=Script().lm("fixture"))
    assert result.transform(NEW).says_refund.tolist() == [1, 0]
    assert result.reviews.precision.says_refund == 1


def test_a_stored_cache_still_serves_its_values(cache_folder):
    cache_folder.mkdir()
    shutil.copy(FIXTURES / "cache-v1.sqlite", cache_folder / FILE_NAME)
    script = Script()
    result = featopt.load(FIXTURES / "run-v1", reader=script.lm("fixture"))
    assert result.predict(NEW).tolist() == ["urgent", "calm"]
    assert not script.requests


@pytest.mark.parametrize("version", [1, FORMAT_VERSION])
@pytest.mark.parametrize(
    "edit",
    [
        lambda stored: stored["discovery"]["features"].pop(),
        lambda stored: stored["discovery"]["features"].reverse(),
        lambda stored: stored["classes"].pop(),
        lambda stored: stored["model"]["weights"].pop(),
        lambda stored: stored["model"]["means"].pop(),
        lambda stored: stored["importance"].popitem(),
    ],
)
def test_a_result_whose_parts_do_not_fit_is_damaged(tmp_path, version, edit):
    shutil.copytree(FIXTURES / f"run-v{version}", folder := tmp_path / "run")
    edit(stored := json.loads((folder / "result.json").read_text()))
    (folder / "result.json").write_text(json.dumps(stored))
    with pytest.raises(InputError, match="is damaged"):
        featopt.load(folder)
