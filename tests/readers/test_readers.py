"""What every reader must do, and then what is particular to each."""

import json
from pathlib import Path

import numpy as np
import pytest
from scripted import TINY_ENTAILMENT_MODEL, Script, answer, run, says

import featopt
from featopt import Feature
from featopt.errors import InputError
from featopt.readers import choose
from featopt.readers.choose import open_reader, reopen_reader
from featopt.readers.value_source import ValueSource
from featopt.runtime.cost import Cost

VLLM = json.loads((Path(__file__).parents[1] / "recordings/vllm.json").read_text())
BROKEN = Feature(name="says_broken", description="Something is broken.")
RAINING = Feature(name="says_raining", description="It is raining.")
TEXTS = ["My lamp is broken.", "It has been raining all day."]
SIZE = Feature(name="size", type="literal", values=["small", "large"], description="Its size.")
ANGER = Feature(name="anger", type=int, values=["none", "some", "much"], description="Anger.")


@pytest.fixture(scope="module")
def entailment():
    return open_reader(TINY_ENTAILMENT_MODEL, "probabilities", [])


@pytest.fixture(params=["json", "separate_json", "probabilities", "ratings", "entailment"])
def reader(request):
    if request.param == "entailment":
        return request.getfixturevalue("entailment")
    return open_reader(Script().lm(), request.param, [])


def read(reader, texts, features):
    source = ValueSource(reader, Cost())
    return source.table(texts, features), source.problems(features)


def read_answer(probabilities, feature):
    reader = open_reader(Script(answerer=lambda _: answer(probabilities)).lm(), "probabilities", [])
    return read(reader, ["a text"], [feature])[0].iloc[0].tolist()


def test_each_value_comes_once_and_belongs_to_its_text(reader):
    given = [
        (reading.text, name, round(value[0]))
        for wave in reader.read(TEXTS, [BROKEN, RAINING])
        for reading in wave
        for name, value in reading.values.items()
    ]
    assert sorted(given) == [
        (TEXTS[1], "says_broken", 0),
        (TEXTS[1], "says_raining", 1),
        (TEXTS[0], "says_broken", 1),
        (TEXTS[0], "says_raining", 0),
    ]


def test_the_fingerprint_follows_the_definition(reader):
    reworded = BROKEN.model_copy(update={"description": "Something is torn."})
    assert reader.fingerprint([BROKEN]) == reader.fingerprint([BROKEN.model_copy()])
    assert reader.fingerprint([BROKEN]) != reader.fingerprint([reworded])


def test_an_ordinal_and_a_category_with_the_same_question_are_cached_apart():
    reader = open_reader(Script().lm(), "probabilities", [])
    category = ANGER.model_copy(update={"type": "literal"})
    assert reader.fingerprint([ANGER]) != reader.fingerprint([category])


def test_a_closed_reader_reads_again(reader):
    before = next(reader.read(TEXTS[:1], [BROKEN]))
    reader.close()
    assert next(reader.read(TEXTS[:1], [BROKEN])) == before


def test_spellings_are_summed_and_the_answers_renormalised():
    probabilities = {"Yes": 0.2, " yes": 0.1, "NO": 0.1, "Maybe": 0.6}
    assert read_answer(probabilities, BROKEN) == pytest.approx([0.75])


def test_little_mass_on_the_answers_is_missing():
    assert np.isnan(read_answer({"The": 0.9, "Yes": 0.1}, BROKEN)).all()


def test_a_category_has_a_chance_each_and_an_ordinal_its_expected_level():
    assert read_answer({"A": 0.1, "B": 0.3, "C": 0.6}, SIZE) == pytest.approx([0.25, 0.75])
    assert read_answer({"A": 0.1, "B": 0.3, "C": 0.6}, ANGER) == pytest.approx([2.5])


def test_real_vllm_logprobs_become_a_chance(server):
    server.queue = [VLLM["logprobs"]] * 2
    table, problems = read(open_reader(server.url, "probabilities", []), ["Ice."], [BROKEN])
    assert 0 < table.says_broken[0] < 1
    assert not problems
    assert server.bodies[-1]["top_logprobs"] == 20


def test_a_server_without_logprobs_is_read_by_json_and_says_so(server):
    notes = []
    reader = open_reader(server.url, "probabilities", notes)
    assert "gives no logprobs" in notes[0]
    assert not reader.joint
    assert read(reader, ["red"], [says("red")])[0].says_red[0] == 1


def test_a_long_text_is_read_in_windows_or_cut_with_a_warning(entailment):
    long = ["We had tea and talked about the garden. " * 31 + "It is raining."]
    whole, problems = read(entailment, long, [RAINING])
    start, (warning,) = read(entailment.with_windows(1, None), long, [RAINING])
    assert whole.says_raining[0] > start.says_raining[0]
    assert not problems
    assert "too long" in warning


def test_a_saved_reader_keeps_its_windows(entailment):
    record = entailment.with_windows(1, None).record
    assert reopen_reader(record).record == record


def test_an_entailment_model_cannot_write_or_count():
    with pytest.raises(InputError, match="can only be the reader"):
        featopt.connect(TINY_ENTAILMENT_MODEL)
    with pytest.raises(InputError, match="reads only bool features"):
        run(reader=TINY_ENTAILMENT_MODEL, features=[SIZE])


def test_a_default_reader_that_cannot_be_had_is_replaced_with_a_note(monkeypatch, tmp_path):
    monkeypatch.setattr(choose, "_DEFAULTS", (str(tmp_path), TINY_ENTAILMENT_MODEL))
    notes = []
    assert choose.open_default_reader(notes).record.model == TINY_ENTAILMENT_MODEL
    assert "Cannot load" in notes[0]
