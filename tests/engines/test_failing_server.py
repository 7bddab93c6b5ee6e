import random
import threading
import time
import traceback
from collections import Counter
from email.utils import formatdate

import dspy
import pytest
from scripted import Script, make_rows, response, run, run_apo, says
from scripted_agent import AgentScript
from stub_server import StubServer

import featopt
from featopt.engines import retries
from featopt.errors import BadReplyError, ModelError
from featopt.modules import Extractor


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(retries, "_FIRST_WAIT", 0.001)
    monkeypatch.setattr(retries, "_LONGEST_WAIT", 0.05)


def extract(lm):
    with dspy.context(lm=featopt.connect(lm)):
        return Extractor([says("red")])(text="red").answers


def reply(content, finish_reason="stop", **message):
    choice = {"message": {"role": "assistant", "content": content, **message}}
    return 200, {"model": "stub", "choices": [choice | {"finish_reason": finish_reason}]}


def make_flaky(server):
    """Fails a fifth of the requests. Each request's fate is seeded, whichever thread sends it."""
    chat, attempts, met = server.chat, Counter(), Counter()
    faults = {
        "rate limit": lambda _: (429, {"error": {"message": "Slow down."}}),
        "500": lambda _: (500, {"error": {"message": "Oops."}}),
        "503": lambda _: (503, b"<html>Unavailable</html>"),
        "dropped": lambda _: (None, None),
        "time-out": lambda _: time.sleep(2) or (None, None),
        "no choices": lambda _: (200, {"choices": []}),
        "half a body": lambda _: (200, b'{"choices": [{"mess'),
        "empty": lambda _: reply(""),
        "cut, and no logprobs": lambda text: reply(text[: len(text) // 2], "length"),
    }

    def flaky(body):
        attempts[key := str(body)] += 1
        chance, answer = random.Random(f"{key}{attempts[key]}"), chat(body)
        if chance.random() >= 0.2:
            return answer
        met[fault := chance.choices(list(faults), [1, 1, 1, 1, 0.3, 1, 1, 1, 1])[0]] += 1
        return faults[fault](answer[1]["choices"][0]["message"]["content"])

    server.chat = flaky
    return met, set(faults)


@pytest.mark.parametrize("method", ["pooled", "apo", "autoqual"])
def test_a_fifth_of_the_requests_fail_and_the_result_is_the_same(method, monkeypatch):
    with StubServer() as sound, StubServer() as flaky:
        for server in (sound, flaky):
            server.script = AgentScript() if method == "autoqual" else Script()
            server.has_logprobs = True
        clean = run(lm=sound.url, method=method)
        met, faults = make_flaky(flaky)
        monkeypatch.setenv("FEATOPT_TIMEOUT", "1.5")
        result = run(lm=flaky.url, method=method)
    assert set(met) == faults
    assert (result.features, result.holdout, result.notes) == (
        clean.features,
        clean.holdout,
        clean.notes,
    )
    assert result.values.equals(clean.values)


def test_a_run_waits_for_a_server_that_restarts():
    first, servers = StubServer().__enter__(), []

    def restart():
        first.__exit__()
        time.sleep(1)
        servers.append(StubServer(first.server_port).__enter__())

    def reflector(request):
        first.chat = lambda _: (None, None)
        threading.Thread(target=restart).start()
        return Script().reflector(request)

    first.script.reflector = reflector
    assert run_apo(lm=first.url).holdout.score == 1
    assert servers[0].bodies
    servers[0].__exit__()


@pytest.mark.parametrize(
    "header", [lambda: "30", lambda: formatdate(time.time() + 30, usegmt=True)]
)
def test_retry_after_is_obeyed_within_bounds(server, monkeypatch, header):
    waits = []
    monkeypatch.setattr(retries, "_sleep", lambda _, seconds: waits.append(seconds))
    server.queue, server.retry_after = [(429, {})] * 2, header()
    assert extract(server.url) == {"says_red": True}
    assert len(waits) == 2
    assert all(10 < wait <= 30 for wait in waits)
    monkeypatch.setenv("FEATOPT_PATIENCE", "5")
    server.queue = [(429, {})]
    with pytest.raises(ModelError, match="longer than featopt waits"):
        extract(server.url)


@pytest.mark.parametrize(
    ("answer", "error", "message"),
    [
        ((401, {"error": {"message": "Wrong key sk-secret"}}), ModelError, "refused the key"),
        ((400, {"error": {"message": "Bad header: sk-secret"}}), ModelError, r"header: \[key\]"),
        ((429, {"error": {"type": "insufficient_quota"}}), ModelError, "insufficient_quota"),
        (reply(None, refusal="I cannot help."), BadReplyError, "refused to answer"),
        (reply("", "content_filter"), BadReplyError, "refused to answer"),
    ],
)
def test_what_no_retry_can_cure_fails_at_once_and_shows_no_key(
    server, monkeypatch, answer, error, message
):
    monkeypatch.setenv("FEATOPT_API_KEY", "sk-secret")
    server.queue = [answer]
    with pytest.raises(error, match=message) as raised:
        extract(server.url)
    assert len(server.bodies) == 1
    assert "sk-secret" not in "".join(traceback.format_exception(raised.value))


def test_a_long_reply_that_reaches_its_cap_is_not_paid_for_again(server):
    status, body = reply("{", "length")
    server.queue = [(status, body | {"usage": {"prompt_tokens": 1, "completion_tokens": 999}})]
    with pytest.raises(BadReplyError):
        extract(server.url)
    assert len(server.bodies) == 1


def test_fields_that_a_reasoning_model_refuses_are_renamed_or_dropped(server):
    server.queue = [
        (400, {"error": {"message": "Unsupported parameter: 'max_tokens' is not supported."}}),
        (400, {"error": {"message": "Unsupported value: 'temperature' does not support 0."}}),
    ]
    assert extract(server.url) == {"says_red": True}
    first, _, last = server.bodies
    assert last["max_completion_tokens"] == first["max_tokens"]
    assert not {"max_tokens", "temperature"} & set(last)


def test_a_text_that_always_breaks_the_server_is_missing_and_not_cached(server):
    result, chat = run_apo(lm=server.url), server.chat
    server.chat = lambda body: (500, {}) if "poison" in str(body) else chat(body)
    with pytest.warns(UserWarning, match="could not be read.*HTTP 500"):
        assert result.predict(["A poison refund.", "A refund."]).isna().tolist() == [True, False]
    server.chat = chat
    assert result.predict(["A poison refund."]).tolist() == ["urgent"]


def test_too_many_failed_reads_stop_a_run_that_then_resumes(tmp_path):
    def fails_late(request):
        return response("") if len(script.sent("extractor")) > 120 else Script().extractor(request)

    script, mended = Script(extractor=fails_late), Script()
    with pytest.raises(ModelError, match=r"no valid answer for most.*run this again"):
        run_apo(script, run_dir=tmp_path)
    assert run_apo(mended, run_dir=tmp_path).holdout == run_apo().holdout
    assert not mended.sent("reflector")


def test_too_many_failed_reads_stop_a_transform_that_then_resumes():
    script, texts = Script(), make_rows(900, seed=1)[0]
    result = run_apo(lm=script.lm("same"))
    result.transform(texts[:100])
    script.extractor = lambda _: response("")
    with pytest.raises(ModelError, match="no valid answer for most"):
        result.transform(texts)
    del script.extractor
    script.requests.clear()
    assert result.transform(texts).notna().all(axis=None)
    assert len(script.requests) == 800


def test_a_prompt_that_a_filter_refuses_is_a_missing_read(server):
    chat, refusal = server.chat, (400, {"error": {"code": "content_filter", "message": "No."}})

    def filtering(body):
        is_read = "Answers" in str(body.get("response_format"))
        return refusal if is_read and "0-7:" in str(body["messages"]) else chat(body)

    server.chat = filtering
    result = run(lm=server.url)
    assert (result.stop_reason, result.cost.missing_reads > 0) == ("completed", True)


def test_a_key_is_blanked_before_a_long_error_is_cut(server, monkeypatch):
    monkeypatch.setenv("FEATOPT_API_KEY", key := "sk-" + "0123456789" * 6)
    server.chat = lambda _: (400, {"error": "x" * 450 + key})
    with pytest.raises(ModelError) as failure:
        run(lm=server.url)
    assert key[:13] not in str(failure.value)


@pytest.mark.parametrize("takes_tags", [True, False])
def test_after_a_reply_of_endless_whitespace_vllm_is_told_to_bound_it(server, takes_tags):
    status, padded = reply('{"answers":' + "\n  " * 200, "length")
    server.as_vllm().queue = [
        (status, padded | {"usage": {"prompt_tokens": 1, "completion_tokens": 999}}),
        reply('{"answers": {"says_red": true}}') if takes_tags else (400, {"error": "No tags."}),
    ]
    assert extract(server.url) == {"says_red": True}
    forms = [body["response_format"] for body in server.bodies]
    assert [x["type"] for x in forms[1:]] == ["structural_tag"] + ["json_schema"] * (not takes_tags)
    assert forms[1]["format"]["json_schema"] == forms[0]["json_schema"]["schema"]
