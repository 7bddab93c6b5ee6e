"""Other languages, and the steering that must reach every source of proposals."""

import dspy
import pytest
from scripted import TASK, Script, WordModel, make_rows, prompt_of, run

import featopt
from featopt.data.languages import Languages, languages_of
from featopt.data.texts import as_texts
from featopt.engines.helper_models import DEFAULT_JUDGE, MULTILINGUAL, open_helpers
from featopt.errors import InputError, ModelError
from featopt.features.statistics import statistics_for
from featopt.pipeline.config import Config
from featopt.pipeline.job import prepare
from featopt.pipeline.models import note_languages, reader_for
from featopt.readers.sandbox import measure
from featopt.search.pooled.passages import clauses_of

ENGLISH, LABELS = make_rows(120)
GERMAN = [f"Ich schreibe Ihnen wegen meiner Bestellung Nummer {x[8:]}" for x in ENGLISH]
CHINESE = "包裹已经坏了\uff0c我想要退款。可以吗\uff1f"
FRAGE = "Wird diese Nachricht eskaliert?"


@pytest.mark.parametrize(
    ("texts", "task", "given", "expected"),
    [
        (ENGLISH, "Customer churn", None, ("en", "en")),
        (ENGLISH + GERMAN[:5], TASK, None, ("en", "en")),
        (ENGLISH + GERMAN, TASK, None, ("de", "en")),
        (GERMAN, "Ist das dringend?", None, ("de", "de")),
        (ENGLISH, FRAGE, None, ("en", "de")),
        ([CHINESE], TASK, None, ("zh", "en")),
        (GERMAN, FRAGE, "English", ("en", "en")),
    ],
)
def test_the_language_is_noticed(texts, task, given, expected):
    found = languages_of(texts, task, given)
    assert (found.texts, found.task) == expected


def test_an_unknown_language_is_refused():
    with pytest.raises(InputError, match="ISO 639"):
        run(language="Klingon")


@pytest.mark.parametrize("can_be_had", [True, False])
def test_multilingual_models_are_chosen_or_a_warning_names_them(monkeypatch, recwarn, can_be_had):
    def model(name, dtype=None):
        if "mDeBERTa" in name and not can_be_had:
            raise ModelError("It is not there.")
        return WordModel(name)

    monkeypatch.setattr("featopt.readers.choose.entailment_model", model)
    reader = reader_for(None, "probabilities", notes := [], multilingual=True).record.model
    note_languages(Languages(texts="de"), {"reader": reader}, notes)
    assert ("mDeBERTa" in reader) == can_be_had
    assert sum("could not be had" in note for note in notes) == (0 if can_be_had else 1)
    warned = [str(each.message) for each in recwarn]
    assert any("German" in x and "reader='MoritzLaurer/mDeB" in x for x in warned) != can_be_had


def test_in_another_language_the_embedder_changes_and_the_judge_stays(monkeypatch):
    monkeypatch.setattr("featopt.engines.helper_models.entailment_model", WordModel)
    monkeypatch.setattr("featopt.engines.embedded.encoders.SentenceEncoder", WordModel)
    for variable in ("FEATOPT_LEAK_JUDGE", "FEATOPT_EMBEDDER"):
        monkeypatch.delenv(variable)
    names = open_helpers(None, None, [], Languages(texts="de", task="de")).names
    assert names == {"judge": DEFAULT_JUDGE, "embedder": MULTILINGUAL["embedder"]}


@pytest.mark.parametrize("method", ["pooled", "apo"])
@pytest.mark.parametrize(
    ("texts", "can_be_had", "chosen"),
    [(GERMAN, True, "SmolLM3"), (GERMAN, False, "SmolLM2"), (ENGLISH, True, "SmolLM2")],
    ids=["german", "not to be had", "english"],
)
def test_the_default_lm_follows_the_language(
    monkeypatch, recwarn, method, texts, can_be_had, chosen
):
    def connect(name):
        if "SmolLM3" in name and not can_be_had:
            raise ModelError("It is not there.")
        return dspy.LM(name, engine=Script(), num_retries=0)

    for module in ("pipeline.models", "readers.choose"):
        monkeypatch.setattr(f"featopt.{module}.connect", connect)
    monkeypatch.setattr(
        "featopt.readers.choose.entailment_model",
        lambda x, _: None if "Smol" in x else WordModel(x),
    )
    job = prepare(texts, LABELS, Config(task=TASK, method=method))
    assert chosen in job.models.names["proposer"]
    assert (chosen in job.models.names["reader"]) == (method == "apo")
    assert any("SmolLM3-3B could not be had" in x for x in job.notes) != can_be_had
    assert any("SmolLM2" in str(each.message) for each in recwarn) != can_be_had


def test_features_are_in_the_tasks_language_and_every_source_is_steered():
    def translator(request):
        word = request.messages[-1].text.partition(".")[0].split()[-1]
        return {"translation": f"Der Text enthält das Wort {word}."}

    script = Script(translator=translator)
    method = featopt.Pooled(signs_per_label=2, uniform_sets=1, trials=6, rounds=2)
    result = run(script, (GERMAN, LABELS), task=FRAGE, avoid="weather", method=method)
    assert result.holdout.score == 1
    assert all(each.description.startswith("Der Text") for each in result.features)
    for role in ("namer", "lister", "reviser", "proposer"):
        assert (prompts := list(map(prompt_of, script.sent(role))))
        assert all("about: weather" in x and "The texts are in German" in x for x in prompts)


def test_statistics_and_passages_assume_no_english_and_no_spaces():
    assert "negations" in {x.name for x in statistics_for("en")} - {
        x.name for x in statistics_for("de")
    }
    values = {x.name: measure(x.code, [CHINESE])[0].value for x in statistics_for("zh")}
    assert "word_count" not in values
    assert values["sentence_ends"] > values["questions"] == values["pauses"] > 0
    assert clauses_of(CHINESE)[:2] == ["包裹已经坏了", "我想要退款。"]
    (chat,) = as_texts([[{"role": "user", "content": "Sehr gut, aber zu teuer."}]])
    assert clauses_of(chat) == ["[The user says] Sehr gut", "[The user says] zu teuer."]
