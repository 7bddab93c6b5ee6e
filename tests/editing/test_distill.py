"""Distilling, into a tiny encoder with random weights, which is enough to spot a word."""

import pickle
from pathlib import Path

import pandas as pd
import pytest
import torch
import transformers
from scripted import Script, answer, make_rows, run, says
from typer.testing import CliRunner

import featopt
from featopt.cli import app
from featopt.engines.embedded.student import Trainer
from featopt.errors import InputError, ModelError
from featopt.features.statistics import TEXT_STATISTICS

UNLABELLED = make_rows(400, seed=1)[0]
NEW = ["Message 5-1: refund red.", "Message 5-2: hello blue."]
WORDS = "[PAD] [UNK] [CLS] [SEP] [MASK] message refund broken hello thanks red blue"


def tiny_encoder(folder):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = transformers.BertConfig(vocab_size=12, num_hidden_layers=2, **sizes)
    transformers.BertModel(config).save_pretrained(folder)
    vocabulary = {word: number for number, word in enumerate(WORDS.split())}
    transformers.BertTokenizer(vocabulary).save_pretrained(folder)
    return str(folder)


@pytest.fixture
def options(tmp_path, monkeypatch):
    monkeypatch.setattr("featopt.engines.embedded.student._RATE", 0.02)
    return {"encoder": tiny_encoder(tmp_path / "encoder"), "layers": 1}


def found(script=None, **options):
    required = [says("refund"), says("broken"), TEXT_STATISTICS[0]]
    return run(script, method="pooled", features=required, **options)


def test_it_agrees_with_the_reader_and_then_needs_none(options, tmp_path):
    first = found(script := Script())
    distilled = first.distill(UNLABELLED, **options)
    script.requests.clear()
    assert (distilled.agreement.loc[["says_refund", "says_broken"]] > 0.95).all(axis=None)
    assert (distilled.holdout.score, first.agreement) == (1, None)
    assert "On 40 texts that it did not train on" in repr(distilled)

    distilled.save(tmp_path / "run")
    for each in (distilled, featopt.load(tmp_path / "run"), pickle.loads(pickle.dumps(distilled))):
        assert each.predict(NEW).tolist() == ["urgent", "calm"]
        assert each.transform(NEW).equals(distilled.transform(NEW))
    assert distilled.transform([""]).isna().all(axis=None)
    assert "says_broken" not in distilled.refit(drop="says_broken").transform(NEW)
    assert not script.requests
    assert distilled.transform(NEW)[TEXT_STATISTICS[0].name].equals(
        first.transform(NEW)[TEXT_STATISTICS[0].name]
    )


def test_agreement_is_not_flattered_by_texts_that_it_trained_on(options, monkeypatch):
    def unlearnable(request):
        is_odd = request.messages[-1].text.partition(": ")[0][-1] in "13579"
        return answer({"Yes": 0.9, "No": 0.1} if is_odd else {"Yes": 0.1, "No": 0.9})

    first, train, seen = found(script := Script()), Trainer.train, []
    monkeypatch.setattr(Trainer, "train", lambda *x: (seen.extend(x[1]), train(*x))[1])
    script.answerer = unlearnable
    distilled = first.distill(UNLABELLED + make_rows()[0], **options)
    assert len(set(UNLABELLED) - set(seen)) == 40
    assert not set(seen) & set(first._state.rows.holdout.texts)
    assert "only loosely on says_refund" in " ".join(str(distilled).split())
    assert "says_refund" not in str(distilled.refit(drop="says_refund")).replace("dropped says", "")


def test_categories_add_up_to_one_and_an_ordinal_stays_in_range(options):
    tone = featopt.Feature(name="tone", type="literal", description="Tone.", values=["a", "b"])
    level = featopt.Feature(name="level", type="int", description="Level.", values=["lo", "hi"])

    def answerer(request):
        if "one letter" not in (asked := request.messages[-1].text):
            return Script().answerer(request)
        return answer({"A": 0.8, "B": 0.2} if "red" in asked else {"A": 0.3, "B": 0.7})

    first = run(Script(answerer=answerer), method="pooled", features=[tone, level])
    values = first.distill(UNLABELLED, **options).transform(NEW)
    assert values.filter(like="tone=").sum(axis=1).tolist() == pytest.approx([1, 1])
    assert values[["tone=a", "level"]].to_numpy().flatten() == pytest.approx([1, 1, 0, 2])


def test_bad_input_is_refused_before_any_read(options, tmp_path):
    first = found(script := Script())
    script.requests.clear()
    for texts, change, message in [
        (make_rows()[0], {}, "at least 100 texts"),
        (UNLABELLED, {"layers": 3}, "has 2 layers"),
        (UNLABELLED, {"epochs": 0}, "`epochs`"),
        (UNLABELLED, {"encoder": str(tmp_path)}, "Cannot load"),
    ]:
        with pytest.raises((InputError, ModelError), match=message):
            first.distill(texts, **options | change)
    assert not script.requests


def test_the_command_saves_a_new_result(options, server, tmp_path):
    server.has_logprobs = True
    found(lm=server.url, run_dir=tmp_path / "run")
    pd.DataFrame({"text": UNLABELLED}).to_csv(tmp_path / "texts.csv", index=False)
    paths = [str(tmp_path / name) for name in ("run", "texts.csv", "fast")]
    command = ["distill", *paths[:2], "--encoder", options["encoder"], "--out"]
    assert "already holds" in str(CliRunner().invoke(app, [*command, paths[0]]).exception)
    CliRunner().invoke(app, [*command, paths[2]], catch_exceptions=False)
    assert featopt.load(paths[2]).predict(NEW).tolist() == ["urgent", "calm"]


def test_a_stored_distilled_result_predicts_and_says_what_it_cannot_do():
    stored = featopt.load(Path(__file__).parents[1] / "fixtures/run-v3-distilled")
    assert stored.predict(NEW).tolist() == ["urgent", "calm"]
    for call, message in [
        (lambda: stored.refit(add=says("pink")), "only its own features"),
        (lambda: stored.distill(UNLABELLED), "already distilled"),
        (stored.continue_search, "finished list"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
