"""The default reader: a small entailment model, checked by larger ones."""

from itertools import chain
from statistics import fmean

import pytest
from scripted import TINY_ENTAILMENT_MODEL, Script, WordModel, make_rows, run, says

import featopt
from featopt.errors import InputError, ModelError
from featopt.readers.choose import DEFAULT_CASCADE, open_reader
from featopt.readers.value_source import ValueSource
from featopt.runtime.cost import Cost

NAMES = DEFAULT_CASCADE.split("+")


@pytest.fixture
def models(monkeypatch):
    """The first takes "thanks" for "refund" too, where the others do not."""
    found = {name: WordModel(name) for name in NAMES}
    first, judge = found[NAMES[0]], found[NAMES[0]].judge
    first.judge = lambda texts, asked: judge(
        [x.replace("thanks", "thanks refund") for x in texts], asked
    )

    def entailment_model(name, _dtype=None):
        if name not in found:
            raise ModelError(f"Cannot load {name}.")
        return found[name]

    monkeypatch.setattr("featopt.readers.choose.entailment_model", entailment_model)
    return found


def test_larger_models_read_only_what_the_first_does_not_rule_out(models):
    texts = ["Hi. A refund. Bye.", "Hi. Many thanks.", "Hi. Bye."]
    source = ValueSource(open_reader("entailment", "probabilities", []), cost := Cost())
    assert (source.table(texts, [says("refund")]).says_refund > 0.5).tolist() == [
        True,
        False,
        False,
    ]
    first, second, _ = ([text for text, _ in each.asked] for each in models.values())
    assert (first.count("A refund."), first.count("Hi.")) == (1, 1)
    assert set(second) == set(texts[:2])
    assert cost.reads == 3


def test_a_search_reads_in_draft_and_its_result_in_full(models, tmp_path):
    result = run(method="pooled", reader="entailment", features=[says("refund")], run_dir=tmp_path)
    first, second, _ = ({asked for _, asked in each.asked} for each in models.values())
    assert second < first
    assert result.holdout.score == 1
    for each in (result, featopt.load(tmp_path)):
        assert each.transform(["A refund.", "thanks"]).says_refund.tolist() == [1, 0]
    assert f"checked by {NAMES[1]} and {NAMES[2]}" in result._repr_html_()


def test_an_interrupted_search_keeps_its_draft_values_and_says_so(models):
    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as stop:
        run(Script(reflector=interrupt), method=featopt.Pooled(reflect=True), reader="entailment")
    result = stop.value.result
    assert any("reads alone" in note for note in result.notes)
    assert result.values.equals(result.transform(make_rows()[0]).loc[result.values.index])


@pytest.mark.parametrize("reads", [500, 800, 1100])
def test_a_budget_still_gives_a_scored_result_that_reads_as_it_was_fitted(models, reads):
    result = run(method="pooled", reader="entailment", budget=featopt.Budget(reads=reads))
    assert result.cost.reads <= reads and result.holdout.beats_chance
    assert result.values.equals(result.transform(make_rows()[0]).loc[result.values.index])


def test_a_continued_search_never_falls_back_to_the_draft(models):
    method = featopt.Pooled(rounds=1, mined_sets=1, patterns_per_set=1, text_statistics=0)
    short = run(method=method, reader="entailment")
    for reads in (250, 450):
        longer = short.continue_search(budget=featopt.Budget(reads=reads))
        assert longer._record.reader == short._record.reader
        assert len(longer.values) >= len(short._state.rows.select)


def test_a_result_of_the_first_model_alone_warns_of_the_cascade(models, tmp_path):
    run(method="pooled", reader=NAMES[0], features=[says("red")], n_features=1, run_dir=tmp_path)
    with pytest.warns(UserWarning, match="later models was"):
        featopt.load(tmp_path, reader="entailment")


def test_without_the_larger_models_the_first_reads_alone(models):
    del models[NAMES[2]]
    reader = open_reader("entailment", "probabilities", notes := [])
    assert (reader.record.source, reader.record.checked_by) == (NAMES[0], [])
    assert "falls back" in notes[0]


def test_real_models_can_be_joined():
    texts = ["The sun is out. I want my money back.", "The sun is out."]
    wants = featopt.Feature(name="wants", description="Someone wants money.")
    reader = open_reader(f"{TINY_ENTAILMENT_MODEL}+{TINY_ENTAILMENT_MODEL}", "probabilities", [])
    assert (ValueSource(reader, Cost()).table(texts, [wants]).wants > 0.5).tolist() == [True, False]
    with pytest.raises(InputError, match="Only entailment models"):
        open_reader(f"{TINY_ENTAILMENT_MODEL}+", "probabilities", [])


def test_the_first_waves_cost_about_as_much_a_text_as_the_rest(models):
    texts = [f"{'word ' * (number // 20)}{number}" for number in range(1000)]
    reader = open_reader("entailment", "probabilities", [])
    waves = [[x.text for x in wave] for wave in reader.read(texts, list(map(says, "abcde")))]
    assert sorted(chain(*waves)) == sorted(texts)
    for count in range(len(waves) // 4, len(waves)):
        so_far = fmean(map(len, chain(*waves[:count])))
        assert so_far == pytest.approx(fmean(map(len, texts)), rel=0.3)


def test_a_wave_of_essays_is_no_more_work_than_one_of_messages(models):
    def largest_wave(chars):
        texts = [str(number).ljust(chars, "x") for number in range(300)]
        return max(map(len, reader.read(texts, list(map(says, "abcd")))))

    reader = open_reader("entailment", "probabilities", []).with_windows(2, None)
    # Only two windows of the longest are read.
    assert list(map(largest_wave, (20, 200, 1600, 2000, 50_000))) == [64, 64, 8, 6, 6]
