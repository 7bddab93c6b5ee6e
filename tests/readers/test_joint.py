import dspy
import pytest
from scripted import TINY_ENTAILMENT_MODEL, TINY_MODEL, Script, response, run, says

import featopt
from featopt import Feature
from featopt.errors import InputError, ModelError
from featopt.readers.choose import open_reader
from featopt.readers.value_source import ValueSource
from featopt.runtime.cost import Cost

MIXED = [
    says("refund"),
    Feature(name="tone", type="literal", description="The tone.", values=["warm", "flat", "cold"]),
    Feature(name="urgency", type="int", description="How urgent.", values=["low", "mid", "high"]),
    Feature(name="items", type="int", description="How many items it names."),
]


def table(model, texts, features):
    return ValueSource(open_reader(model, "joint", []), Cost()).table(texts, features)


def test_one_reply_gives_each_type_its_probabilities_and_counts_are_asked_apart():
    script = Script(extractor=lambda _: {"answers": {"items": 3}})
    values = table(script.lm(), ["A refund, in a nice tone."], MIXED)
    assert values.iloc[0].tolist() == pytest.approx([0.8, 0.8, 0, 0.2, 2.6, 3])
    assert len(script.sent("joint_answerer")) == len(script.sent("extractor")) == 1


def test_a_real_model_answers_every_question():
    values = table(TINY_MODEL, ["I want a refund now.", "Thanks."], MIXED[:3])
    assert values.says_refund.between(0, 1, inclusive="neither").all()
    assert values.filter(like="tone=").sum(axis=1).tolist() == pytest.approx([1, 1])
    assert values.urgency.between(1, 3).all()


def test_a_result_is_refitted_on_joint_values_and_keeps_reading_that_way(server, tmp_path):
    server.has_logprobs = True
    first = run(lm=server.url, method="pooled", features=[says("refund"), says("broken")])
    joint = first.refit(layout="joint")
    assert first.transform(["A refund."], raw=True).says_refund[0] == pytest.approx(0.9)
    assert joint.transform(["A refund!"], raw=True).says_refund[0] == pytest.approx(0.8)
    assert (joint.holdout.score, joint.holdout.is_untouched) == (1, False)
    assert [x._record.reader.layout for x in (first, joint)] == ["ordered", "joint"]

    joint.save(tmp_path)
    server.bodies.clear()
    assert featopt.load(tmp_path).predict(["A refund.", "Hello."]).tolist() == ["urgent", "calm"]
    assert len(server.bodies) == 1 + 2  # the first asks whether it has logprobs
    with pytest.raises(InputError, match="separate"):
        joint.continue_search()
    assert joint.refit(layout="separate").values.equals(first.values)


def test_a_reader_that_cannot_do_it_is_refused():
    result, mute = run(method="pooled"), Script(joint_answerer=lambda _: response("No."))
    with pytest.raises(InputError, match="needs a chat model"):
        result.refit(reader=TINY_ENTAILMENT_MODEL, layout="joint")
    with pytest.raises(ModelError, match="no logprobs"):
        result.refit(reader=mute.lm(), layout="joint")
    with pytest.raises(InputError, match="`layout`"):
        result.refit(layout="packed")


def test_another_layout_keeps_the_model_that_the_result_was_fitted_with():
    result = run(own := Script(), method="pooled")
    with dspy.context(lm=(other := Script()).lm()):
        result.refit(layout="joint")
    assert own.sent("joint_answerer")
    assert not other.requests


def test_a_category_and_an_ordinal_of_the_same_words_share_no_cached_value():
    lm, texts = Script().lm("same"), ["What a tone."]
    ordinal = MIXED[1].model_copy(update={"type": "int"})
    assert table(lm, texts, [MIXED[1]]).iloc[0].tolist() == pytest.approx([0.8, 0, 0.2])
    assert table(lm, texts, [ordinal]).iloc[0].tolist() == pytest.approx([1.4])
