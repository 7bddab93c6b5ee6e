"""What must hold for any definition, text or label. The splits have theirs in test_splits.py."""

import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scripted import Script, asks_placebo, make_rows, run, says
from scripted_agent import AgentScript

import featopt
from featopt.readers.choose import open_reader
from featopt.readers.value_source import ValueSource
from featopt.runtime.cost import Cost
from featopt.targets.labels import label_key

words = st.text(
    st.characters(codec="utf-8", exclude_categories=["Cc"]), min_size=1, max_size=12
).filter(str.strip)
labels = st.one_of(
    *(
        st.lists(kind, min_size=2, max_size=2, unique_by=label_key)
        for kind in (words, st.integers(-(10**6), 10**6), st.booleans())
    )
)


@settings(max_examples=6)
@given(labels, words, words)
def test_any_result_is_the_same_after_saving_or_pickling(tmp_path_factory, classes, text, task):
    texts, urgency = make_rows(40)
    rows = [f"{each} {text}" for each in texts], [classes[each == "urgent"] for each in urgency]
    own = featopt.Feature(name="says_refund", description=task)
    result = run(rows=rows, task=task, features=[own])
    result.save(folder := tmp_path_factory.mktemp("run"))
    loaded = featopt.load(folder)
    assert loaded._record == result._record
    for copy in (loaded, pickle.loads(pickle.dumps(result))):
        assert copy._record.without_rows() == result._record.without_rows()
        assert list(map(type, copy.classes)) == list(map(type, result.classes))
        assert copy.values.equals(result.values)
    assert all(table.equals(loaded.tables()[name]) for name, table in result.tables().items())


reads = st.tuples(
    st.sampled_from(["a", "a ", "A", "a b"]) | words,
    st.sampled_from(["x", "y"]),
    st.sampled_from(["one", "two"]),
    st.sampled_from(["json", "separate_json", "probabilities"]),
)


@given(reads, reads)
def test_two_reads_share_a_key_only_if_text_definition_model_and_reader_agree(one, other):
    def key(text, word, model_id, kind):
        source = ValueSource(open_reader(Script().lm(model_id), kind, []), Cost())
        return source._keys([text], [says(word)])[text][f"says_{word}"].shared

    assert key(*one) == key(*one)
    for place in range(4):
        changed = (*one[:place], other[place], *one[place + 1 :])
        assert (key(*changed) == key(*one)) == (changed == one)


@pytest.mark.parametrize("method", ["pooled", "apo", "autoqual"])
def test_no_holdout_text_or_label_reaches_a_prompt_or_a_fit_before_the_scoring(method):
    def run_with(holdout):
        script = AgentScript() if method == "autoqual" else Script()
        result = run(script, method=method, holdout=holdout)
        return result, [str((x.system, x.messages)) for x in script.requests if not asks_placebo(x)]

    texts, truth = make_rows(30, seed=9)
    result, prompts = run_with((texts, truth))
    first_seen = next(at for at, prompt in enumerate(prompts) if "Message 9-" in prompt)
    assert all(
        prompt.count("Message ") == prompt.count("Message 9-") == 1
        for prompt in prompts[first_seen:]
    )

    # Whatever had seen the holdout would change with it.
    other, other_prompts = run_with((make_rows(30, seed=8)[0], truth[::-1]))
    assert sorted(other_prompts[:first_seen]) == sorted(prompts[:first_seen])
    assert other._record.discovery == result._record.discovery
    assert other._record.model == result._record.model
    assert other.holdout.score < result.holdout.score


def test_no_row_of_an_automatic_holdout_is_in_a_prompt_or_fit_of_the_search():
    script, texts = Script(), make_rows()[0]
    result = run(script, method="pooled")
    held = result.tables()["predictions"].index
    sent = [each for each in script.requests if not asks_placebo(each)]
    is_held = [any(texts[row] in x.messages[-1].text for row in held) for x in sent]
    assert is_held == sorted(is_held)
    assert any(is_held)
    assert result.values.index.intersection(held).empty
