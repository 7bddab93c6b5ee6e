"""What goes over the wire, and what is made of replies that a real vLLM sent."""

import json
import time
from pathlib import Path

import dspy
import pytest
from scripted import run, run_apo, says
from stub_server import Handler, StubServer

import featopt
from featopt.errors import BadReplyError, InputError, ModelError, PromptTooLongError
from featopt.modules import Extractor
from featopt.readers.json_reader import JSONReader

VLLM = json.loads((Path(__file__).parents[1] / "recordings/vllm.json").read_text())


def extract(server, features=None):
    with dspy.context(lm=featopt.connect(server.url)):
        return Extractor(features or [says("red")])(text="red").answers


def reply_keys(body):
    return tuple(body["response_format"]["json_schema"]["schema"]["properties"])


def own_lm(server):
    return dspy.LM("hosted_vllm/stub", api_base=server.url, api_key="sk-secret", temperature=1.0)


@pytest.mark.parametrize("model", [lambda server: server.url, own_lm])
def test_only_the_proposer_samples_and_only_the_extractor_does_not_reason(server, model):
    run_apo(lm=model(server))
    sent = {(reply_keys(body), body["temperature"], body.get("top_p")) for body in server.bodies}
    assert sent == {
        (("reasoning", "features"), 0.75, 0.95),
        (("answers",), 0, None),
        (("reasoning", "ratings", "feedback"), 0, None),
        (("reasoning", "feedback"), 0, None),
        (("reasoning", "new_instruction"), 0, None),
    }
    seeds = [body["seed"] for body in server.bodies if "features" in reply_keys(body)]
    assert len(set(seeds)) == len(seeds)


def test_thinking_is_set_per_role_and_is_off_for_reading(server):
    run(lm=server.url, method=featopt.APO(proposer_thinking=True))
    for body in server.bodies[2:]:  # after the reader's probe and the proposer's
        thinks = "features" in reply_keys(body)
        assert body["chat_template_kwargs"] == {"enable_thinking": thinks}
        assert (body["reasoning_effort"] != "none") == thinks


@pytest.mark.parametrize(
    "said",
    [
        "Unknown argument: chat_template_kwargs",
        "chat_template is not supported for Mistral tokenizers. (parameter=chat_template)",
    ],
)
def test_a_switch_that_the_server_refuses_is_dropped(server, said):
    server.queue = [(400, {"error": {"message": said}})]
    assert extract(server) == {"says_red": True}
    assert ["chat_template_kwargs" in body for body in server.bodies] == [True, False]


def test_a_recorded_reply_gives_its_values(server):
    server.models, server.queue = VLLM["models"], [VLLM["complete"]]
    answers = extract(server, [featopt.Feature(**each) for each in VLLM["features"]])
    assert answers == json.loads(VLLM["complete"][1]["choices"][0]["message"]["content"])["answers"]
    assert server.bodies[0]["model"] == VLLM["models"]["data"][0]["id"]


@pytest.mark.parametrize(
    ("recording", "error", "message", "attempts"),
    [
        ("truncated", BadReplyError, "length", 8),  # far short of its cap
        ("overflow", PromptTooLongError, "maximum context length", 1),
        ("unknown_model", ModelError, "does not exist", 1),
    ],
)
def test_recorded_failures_are_told_apart(server, recording, error, message, attempts):
    server.queue = [VLLM[recording]] * attempts
    with pytest.raises(error, match=message):
        extract(server)
    assert len(server.bodies) == attempts


def test_one_of_several_models_must_be_named(server):
    server.models = {"data": [{"id": "small"}, {"id": "large:14b"}]}
    with pytest.raises(ModelError, match="serves small, large:14b"):
        featopt.connect(server.url)
    assert featopt.connect(f"{server.url}#large:14b").engine.name == "large:14b"


def test_the_address_may_lack_its_path_but_not_have_a_wrong_one(server):
    assert featopt.connect(server.url.removesuffix("v1")).engine.url == server.url
    with pytest.raises(ModelError, match="no list of models"):
        featopt.connect(f"{server.url}/chat")
    with pytest.raises(InputError, match="no password"):
        featopt.connect(server.url.replace("//", "//me:secret@"))


def test_two_servers_with_one_model_name_share_no_values(server):
    run(lm=server.url)
    with StubServer() as other:
        assert run(lm=other.url).cost.cached_reads == 0


@pytest.mark.parametrize("model", [lambda server: server.url, own_lm])
def test_the_key_is_sent_but_never_stored(server, model, monkeypatch, tmp_path):
    monkeypatch.setenv("FEATOPT_API_KEY", "sk-secret")
    run(lm=model(server), run_dir=tmp_path / "run").report(tmp_path / "report.html")
    assert server.headers_seen[0]["Authorization"] == "Bearer sk-secret"
    stored = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert len(stored) >= 7
    assert not any(b"sk-secret" in content for content in stored)


def test_a_password_in_the_address_of_ones_own_lm_is_not_recorded():
    lm = dspy.LM("hosted_vllm/stub", api_base="http://me:hunter2@127.0.0.1:1/v1")
    assert "hunter2" not in JSONReader(lm).record.model_dump_json()


def test_text_does_not_go_through_a_proxy_from_the_environment(server, monkeypatch):
    with StubServer() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        monkeypatch.setenv("no_proxy", "")
        extract(server)
        assert (len(server.bodies), proxy.bodies) == (1, [])


def test_text_does_not_follow_a_redirect(server):
    def redirect(handler):
        handler.rfile.read(int(handler.headers["Content-Length"]))
        handler.send_response(307)
        handler.send_header("Location", f"{other.url}/chat/completions")
        handler.end_headers()

    with StubServer() as other, pytest.raises(ModelError):
        server.RequestHandlerClass = type("Redirecting", (Handler,), {"do_POST": redirect})
        extract(server)
    assert not other.bodies


def test_a_reply_that_trickles_for_ever_times_out(server, monkeypatch):
    def trickle(handler):
        handler.send_response(200)
        handler.end_headers()
        while handler.wfile.write(b" "):
            time.sleep(0.01)

    monkeypatch.setattr(Handler, "do_POST", trickle)
    monkeypatch.setenv("FEATOPT_TIMEOUT", "0.2")
    monkeypatch.setenv("FEATOPT_PATIENCE", "0")
    with pytest.raises(ModelError, match="timed out"):
        extract(server)


def test_one_connection_serves_many_requests(server, monkeypatch):
    monkeypatch.setattr(Handler, "protocol_version", "HTTP/1.1")
    opened, accept = [], server.get_request
    server.get_request = lambda: opened.append(1) or accept()
    with dspy.context(lm=featopt.connect(server.url)):
        assert all(Extractor([says("red")])(text="red").answers["says_red"] for _ in range(5))
    assert len(opened) == 1
