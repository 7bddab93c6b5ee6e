"""A feature's surrogate: what it spares the reader, and what it must never change."""

import pickle
from pathlib import Path

import archive
import numpy as np
import pandas as pd
import pytest
from archive import REFUND, VAGUE, fitted, messages, n_asked
from scripted import Script, says

import featopt
from featopt.engines.helper_models import DEFAULT_ENCODER
from featopt.errors import InputError, ModelError
from featopt.fitted.state import State
from featopt.readers.audit import is_audited

FIXTURES = Path(__file__).parents[1] / "fixtures"
NEW = messages(1500, seed=1)
TRUTH = np.array(["refund" in text for text in NEW])


@pytest.fixture
def models(monkeypatch):
    return archive.install(monkeypatch)


def test_most_texts_need_no_read_and_one_switch_reads_them_all(models):
    result = fitted()
    before = n_asked(models)
    values = result.transform(NEW)
    assert n_asked(models) - before < len(NEW) / 3
    assert np.mean(values.refund == TRUTH) > 0.985
    audit = values.attrs["audit"]["refund"]
    assert audit["unread"] > 0.8 * len(NEW) and audit["audited"] > 10 and audit["agreement"] > 0.9
    whole = result.transform(NEW, read_all=True)
    assert n_asked(models) - before >= len(set(NEW)) and not whole.attrs
    assert (whole.refund == TRUTH).all()


def test_a_chat_model_is_spared_reads_and_never_overruled(models):
    script = Script()
    result = fitted([says("refund")], lm=script.lm(), reader=None)
    before = len(script.requests)
    assert np.mean(result.transform(NEW).says_refund == TRUTH) > 0.985
    assert len(script.requests) - before < len(NEW) / 4
    scores = result.transform(NEW[:50], raw=True, read_all=True).says_refund
    assert set(scores.round(6)) == {0.1, 0.9}


def test_a_value_depends_on_no_other_text_and_is_the_one_that_was_fitted(models, tmp_path):
    result = fitted([REFUND, VAGUE], run_dir=tmp_path / "run")
    together = result.transform(NEW[:200], raw=True)
    alone = pd.concat([result.transform([text], raw=True) for text in NEW[:60]])
    assert np.allclose(alone, together[:60], atol=1e-5)
    assert result.transform(messages(500)).loc[result.values.index].equals(result.values)
    for copy in (featopt.load(tmp_path / "run"), pickle.loads(pickle.dumps(result))):
        assert copy.transform(NEW[:200], raw=True).equals(together)


def test_unfamiliar_long_and_empty_texts_are_left_to_the_reader(models):
    result = fitted()
    unlike = messages(40, filler=[f"z{number}" for number in range(60)])
    long = [f"{' '.join(archive.FILLER * 3)}{ending}" for ending in (" refund", "")]
    values = result.transform(texts := [*unlike, *long, ""]).refund
    assert values[:-1].tolist() == ["refund" in text for text in texts[:-1]]
    assert np.isnan(values.iloc[-1])
    assert {*unlike, *long} <= {text for text, _ in next(iter(models.values())).asked}


def test_the_audit_corrects_a_share_that_the_surrogate_gets_wrong(models):
    result = fitted()
    for model in models.values():  # the texts now say it in a way that no embedding shows
        model.mistakes["refund"] = "w1"
    texts = messages(12_000, seed=2)
    with pytest.warns(UserWarning, match="unlike those that refund was learned on.*read_all"):
        values = result.transform(texts)
    truth = np.mean(["w1" in text for text in texts])
    corrected = values.attrs["audit"]["refund"]["share"]
    assert abs(corrected - truth) < abs(values.refund.mean() - truth) / 2
    assert 0.01 < is_audited(texts).mean() < 0.03


def test_averaging_mends_some_of_a_noisy_readers_errors(monkeypatch):
    archive.install(monkeypatch, spread=5)
    result = fitted(reader="noisy")
    alone = fitted(reader="noisy", embedder="none")
    errors = [np.mean(x.transform(NEW, read_all=True).refund != TRUTH) for x in (result, alone)]
    assert errors[0] < 0.9 * errors[1]


def test_values_never_learn_from_the_labels(models):
    texts, options = messages(300), {"task": "Which?", "holdout": None, "reader": "entailment"}
    options |= {"lm": Script().lm(), "features": [VAGUE], "n_features": 1}
    first, second = (
        featopt.optimize(texts, [word in text for text in texts], **options).transform(NEW)
        for word in ("refund", "late")
    )
    assert first.equals(second) and first.vague.nunique() == 2


def test_the_published_methods_keep_their_readers_values(models):
    assert fitted(method="apo")._record.surrogates == {}


def test_an_edit_fits_a_surrogate_for_the_new_wording_alone(models):
    result = fitted([REFUND, VAGUE])
    edited = result.refit(reword={"vague": "The text says late."})
    assert edited._record.surrogates["refund"] == result._record.surrogates["refund"]
    assert np.mean(edited.transform(NEW).vague == ["late" in text for text in NEW]) > 0.985
    assert edited.reliability.mark.tolist() == ["", ""]
    assert list(result.refit(drop="vague")._record.surrogates) == ["refund"]
    assert edited.transform(messages(500)).loc[edited.values.index].equals(edited.values)


def test_a_codebook_gives_the_results_values_from_the_same_cache(models, tmp_path):
    result = fitted([REFUND, VAGUE])
    values, before = result.transform(NEW), n_asked(models)
    for suffix in ("csv", "xlsx"):
        result.codebook(path := tmp_path / f"book.{suffix}")
        measured = featopt.measure(NEW, path)
        assert measured.values.equals(values) and n_asked(models) == before
        assert measured.reliability.equals(result.reliability)


def test_a_codebook_forgets_what_no_longer_suits_it(models):
    book = fitted().codebook()
    reworded = featopt.measure(NEW[:200], book.assign(description="The text says late."))
    assert reworded.values.refund.tolist() == ["late" in text for text in NEW[:200]]
    assert "reworded" in reworded.notes[0]
    assert "suits the embedder words" in featopt.measure(NEW[:9], book, embedder="none").notes[0]
    with pytest.raises(InputError, match="`learned` for refund is damaged"):
        featopt.measure(NEW[:9], book.assign(learned=book.learned.str[:200]))


def test_measure_learns_from_a_sample_of_its_own_texts(models):
    texts = messages(6000, seed=3)
    measured = featopt.measure(texts, [REFUND])
    assert len({text for text, _ in next(iter(models.values())).asked}) < len(texts) / 2
    assert np.mean(measured.values.refund == ["refund" in text for text in texts]) > 0.99
    assert measured.audit.agreement.refund > 0.95 and "random full reads" in repr(measured)
    assert featopt.measure(texts, [REFUND], read_all=True).audit.empty


def test_a_file_has_the_same_values_with_either_setting(models, tmp_path):
    result = fitted([REFUND, VAGUE])
    pd.DataFrame({"text": NEW}).to_csv(file := tmp_path / "in.csv", index=False)
    for read_all in (False, True):
        result.transform_file(file, out := tmp_path / "out.parquet", raw=True, read_all=read_all)
        assert np.allclose(pd.read_parquet(out), result.transform(NEW, raw=True, read_all=read_all))


@pytest.mark.filterwarnings("ignore:This result was fitted with another reader")
def test_without_its_embedder_a_result_reads_in_full_and_says_so(models, monkeypatch, tmp_path):
    fitted([says("refund")], run_dir=tmp_path / "run")

    def lacking(name):
        raise ModelError(f"Cannot load {name}.")

    monkeypatch.setattr("featopt.engines.embedded.encoders.SentenceEncoder", lacking)
    with pytest.warns(UserWarning, match="reads alone"):
        values = featopt.load(tmp_path / "run").transform(NEW[:40])
    assert (values.says_refund == TRUTH[:40]).all()


def test_an_unreliable_feature_is_marked_wherever_its_figures_stand(models):
    never = featopt.Feature(name="never", description="The text says never.")
    result = fitted([REFUND, VAGUE, never])
    marks = {"refund": "", "vague": "unreliable", "never": "too rare to check"}
    assert result.reliability.mark.to_dict() == marks == result.tables()["reasons"].mark.to_dict()
    assert "unreliable]" in repr(result) and "rewordings('vague')" in repr(result)
    assert '<span class="flag">unreliable</span>' in result._repr_html_()
    labels = [x.get_text() for x in result.plots()["reasons"].axes[0].get_yticklabels()]
    assert sum("unreliable" in label for label in labels) == 1
    assert f"as unreliable: {VAGUE.description}" in result.methods()
    assert repr(featopt.measure(NEW[:300], [REFUND, VAGUE])).count("of texts [unreliable]") == 1


def test_the_texts_in_doubt_and_other_wordings_are_offered(models):
    script = Script(namer=lambda _: archive_names("late"))
    for each in (fitted([VAGUE]), featopt.measure(NEW[:300], [VAGUE])):
        doubts = each.doubts("vague", 5)
        assert len(doubts) == 5 and (doubts.raw - each.cuts.vague).abs().max() < 0.05
        table = each.rewordings("vague", lm=script.lm())
        assert table.wording[:2].tolist() == [VAGUE.description, "The text mentions late."]
        assert table.mark[:2].tolist() == ["unreliable", ""]
    with pytest.raises(InputError, match="no yes-or-no feature 'other'"):
        each.doubts("other")


def archive_names(word):
    openings = {"claim": "text mentions", "topic": "text is about", "act": "writer says"}
    return {part: f"The {opening} {word}." for part, opening in openings.items()}


def test_a_stored_surrogate_and_its_codebook_give_the_values_that_they_gave(models):
    folder = FIXTURES / "run-v7-taught"
    stored = pd.read_parquet(folder / "raw.parquet")
    texts = [messages(160)[row] for row in stored.index]
    assert np.allclose(featopt.load(folder).transform(texts, raw=True), stored, atol=1e-4)
    measured = featopt.measure(texts, FIXTURES / "codebook-learned-v1.csv")
    assert np.array_equal(measured.values, pd.read_parquet(folder / "values.parquet"))


def test_the_default_embedder_spares_reads_of_real_sentences(monkeypatch):
    monkeypatch.setenv("FEATOPT_EMBEDDER", DEFAULT_ENCODER)
    events = ["I want a refund for", "I really like", "My sister bought", "Where can I find"]
    things = ["lamp", "chair", "phone", "kettle", "bike", "scarf", "piano", "tent", "clock", "rug"]
    colours = ["red", "blue", "old", "new", "big", "small", "green", "black"]
    texts = [f"{x} the {y} {z}." for y in colours for z in things for x in events]
    book = featopt.measure(texts[:200], [says("refund")], reader=Script().lm()).codebook()
    values = featopt.measure(texts[200:], book, reader=(script := Script()).lm()).values
    assert values.says_refund.tolist() == ["refund" in text for text in texts[200:]]
    assert len(script.requests) < 40


def test_the_copies_of_one_audited_text_do_not_sway_the_corrected_share(models):
    result = fitted()
    result.transform(NEW)
    stock = next(x for x in messages(900, seed=9) if "refund" not in x and is_audited([x])[0])
    for model in models.values():  # the reader says yes to it, and the surrogate no
        model.mistakes["refund"] = stock
    values = result.transform([*NEW, *[stock] * 100])
    audit = values.attrs["audit"]["refund"]
    assert values.refund.iloc[-1] == 1
    assert audit["share"] == pytest.approx(values.refund.mean(), abs=0.01)


def test_a_resumed_file_claims_no_share_of_the_whole(models, monkeypatch, tmp_path):
    for module in ("chunks", "records"):
        monkeypatch.setattr(f"featopt.tables.{module}.MAX_ROWS", 500)
    result, said, read = fitted(), [], State.read
    monkeypatch.setattr("featopt.runtime.progress.say", said.append)
    pd.DataFrame({"text": NEW}).to_csv(file := tmp_path / "in.csv", index=False)

    def stopping(state, texts):
        if texts[-1] == NEW[-1]:
            raise KeyboardInterrupt
        return read(state, texts)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(State, "read", stopping)
        result.transform_file(file, tmp_path / "out.csv")
    for _ in range(2):
        result.transform_file(file, tmp_path / "out.csv")
    assert ["corrected share" in line for line in said] == [False, True]


def test_another_reader_reads_every_text_alone(models, tmp_path):
    fitted(run_dir=tmp_path / "run")
    with pytest.warns(UserWarning, match="another reader"):
        loaded = featopt.load(tmp_path / "run", reader=Script().lm())
    assert set(loaded.transform(NEW[:50], raw=True).refund.round(6)) == {0.1, 0.9}


def test_a_feature_of_every_text_is_not_called_unreliable(models):
    measured = featopt.measure([f"{text} refund" for text in NEW[:150]], [REFUND])
    assert measured.reliability.mark.refund == "too common to check"
