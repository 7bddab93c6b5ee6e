"""Code features: what they can do, and what they cannot."""

import math

import pytest
from scripted import Script, run

import featopt
from featopt.features.statistics import TEXT_STATISTICS, statistics_for
from featopt.readers import sandbox
from featopt.readers.sandbox import measure


def tool(*lines):
    return "\n    ".join(["def measure(text):", *lines])


def coded(*lines, **more):
    return featopt.Feature(
        **{"name": "own", "type": "float", "description": "My own."} | more, code=tool(*lines)
    )


@pytest.mark.parametrize(
    ("body", "error"),
    [
        ("return len('a' * 10**10)", "MemoryError"),
        ("return measure(text)", "RecursionError"),
        ("import os", "os is not available"),
        ("from pathlib import Path", "pathlib is not available"),
        ("return 'many'", "ValueError"),
        ("return math.inf", "not a finite number"),
        ("return (", "SyntaxError"),
    ],
)
def test_a_failure_is_a_missing_value_with_its_reason(body, error):
    (found,) = measure(tool(body), ["text"])
    assert math.isnan(found.value)
    assert error in found.error


def test_the_interpreter_itself_has_no_files_or_environment(tmp_path, monkeypatch):
    monkeypatch.setattr("featopt.readers.sandbox.code_fault", lambda _: None)
    monkeypatch.setenv("OWN_NUMBER", "7")
    (tmp_path / "number").write_text("7")
    for lines in (
        [f"return open({str(tmp_path / 'number')!r}).read()"],
        [f"open({str(tmp_path / 'new')!r}, 'w').write('7')", "return 7"],
        ["import os", "return os.environ['OWN_NUMBER']"],
        ["import socket", "return 7"],
    ):
        assert measure(tool(*lines), ["text"])[0].error
    assert not (tmp_path / "new").exists()


def test_a_text_that_fails_spoils_no_other_and_none_sees_another(capfd):
    code = "seen = []\n" + tool("print(text)", "seen.append(1)", "return len(seen) / len(text)")
    assert [each.value for each in measure(code, ["ab", "", "abcd"])][::2] == [0.5, 0.25]
    assert capfd.readouterr() == ("", "")


def test_an_endless_loop_is_given_up_only_on_trial(monkeypatch):
    monkeypatch.setitem(sandbox._LIMITS, "max_feed_duration_secs", 0.3)
    code, texts = tool("while text == 'loop': pass", "return 1"), [*["loop"] * 3, "fine"]
    assert [each.error[:12] for each in measure(code, texts)] == [*["TimeoutError"] * 3, ""]
    assert len(measure(code, texts, on_trial=True)) == 3


def test_the_statistics_count_what_they_say():
    text = 'I didn\'t WANT 2 "cracked" lamps, really (see www.x). why would you?! Answer!'
    found = {each.name: measure(each.code, [text])[0].value for each in statistics_for("en")}
    counts = {"word_count": 14, "vocabulary": 14, "long_words": 1, "sentence_count": 3}
    counts |= {"commas": 1, "question_marks": 1, "exclamation_marks": 2, "numbers": 1}
    counts |= {"capital_words": 1, "sentence_length": 14 / 3}
    once = ["first_person", "second_person", "past_tense", "hedges", "question_words", "negations"]
    assert found == pytest.approx(
        {name: math.log1p(count) for name, count in counts.items()}
        | dict.fromkeys(once, 1 / 14)
        | dict.fromkeys(["has_quotation", "has_link"], 1)
        | {"lower_case_starts": 1 / 3, "word_length": 54 / 14}
    )
    assert not any(measure(each.code, ["…"])[0].error for each in TEXT_STATISTICS)


def test_a_users_code_feature_costs_no_read_and_its_bool_is_no_probability():
    script, own = Script(), coded("return 'refund' in text", type="bool")
    result = run(script, method="pooled", features=[own])
    assert result.transform(["refund", "hello"], typed=True).own.tolist() == [True, False]
    assert "own" not in result.cuts
    assert not any("My own" in request.messages[-1].text for request in script.sent("answerer"))


def test_code_that_cannot_run_is_refused_before_any_request():
    script = Script()
    with pytest.raises(featopt.FeatoptError, match="code of own cannot run"):
        run(script, features=[coded("import os")])
    assert not script.requests


def test_a_loaded_result_runs_its_code_in_the_sandbox(tmp_path):
    run(features=[coded("return len(text)")], run_dir=tmp_path)
    assert featopt.load(tmp_path, reader=Script().lm()).transform(["four"]).own[0] == 4

    saved, marker = tmp_path / "result.json", tmp_path / "marker"
    writes = f"return open('{marker}', 'w').write(text)"
    saved.write_text(saved.read_text().replace("return len(text)", writes))
    with pytest.warns(UserWarning, match="code of own failed.*PermissionError"):
        assert featopt.load(tmp_path, reader=Script().lm()).transform(["four"]).own.isna().all()
    assert not marker.exists()
