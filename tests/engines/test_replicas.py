import pytest
from scripted import make_rows, run, run_apo, text_and_question
from stub_server import StubServer

import featopt
from featopt.errors import InputError


@pytest.fixture
def pair(server):
    with StubServer() as other:
        server.has_logprobs = other.has_logprobs = True
        yield server, other


def test_the_load_is_spread_and_a_text_stays_on_one_replica(pair, tmp_path):
    result = run(lm=[each.url for each in pair], method="pooled", run_dir=tmp_path)
    first, second = (
        {text_and_question(x)[0] for x in each.script.sent("answerer") if "Message" in str(x)}
        for each in pair
    )
    assert not first & second
    assert min(len(first), len(second)) > 40
    assert result.holdout == run(method="pooled").holdout
    assert featopt.load(tmp_path).predict(["A refund."]).tolist() == ["urgent"]


def test_the_others_stand_in_for_a_replica_that_is_down(pair):
    result = run(lm=" , ".join(each.url for each in pair), method="pooled")
    pair[0].queue, texts = [(None, None)] * 9999, make_rows(seed=1)[0]
    assert result.transform(texts).equals(run(method="pooled").transform(texts))
    assert len(pair[0].queue) < 9999


def test_replicas_must_be_servers_of_one_model(pair):
    pair[1].models = {"data": [{"id": "other"}]}
    with pytest.raises(InputError, match="one model"):
        featopt.connect([each.url for each in pair])
    with pytest.raises(InputError, match="URLs"):
        run(lm=[pair[0].url, "gpt2"])


def test_a_saved_result_opens_while_a_replica_is_down(server, tmp_path):
    with StubServer() as other:
        result = run_apo(lm=[other.url, server.url], run_dir=tmp_path)
    texts = make_rows(seed=1)[0]
    with pytest.warns(UserWarning, match="other replicas do its work") as warned:
        values = featopt.load(tmp_path).transform(texts)
    assert len(warned) == 1  # none of another reader
    assert values.equals(result.transform(texts))
