"""Servers that are slow, or whose context is small or shared."""

import math
import threading
import time

import dspy
import pytest
from scripted import TASK, says

import featopt
from featopt.engines import retries
from featopt.errors import BadReplyError, ModelError
from featopt.modules import Extractor, FeatureProposer
from featopt.readers.choose import open_reader
from featopt.readers.value_source import ValueSource
from featopt.runtime.concurrency import Admission, ConcurrencyLimit
from featopt.runtime.cost import Cost
from featopt.store.answers import Answer, Answers
from featopt.store.journal import Journal

POOL_FULL = {"error": {"message": "Context size has been exceeded.", "type": "server_error"}}
ENDS_IN_REFUND = [f"Order {number}. {'It is late. ' * 50}A refund." for number in range(40)]
TOO_LONG = "A refund. " + "Hello. " * 2000


def by_address(server):
    return server.url


def own_lm(server, **options):
    return dspy.LM("hosted_vllm/stub", api_base=server.url, api_key="none", **options)


either_client = pytest.mark.parametrize("model", [by_address, own_lm])


@pytest.fixture(autouse=True)
def ready(server, monkeypatch):
    server.has_logprobs = True
    monkeypatch.setattr(retries, "_FIRST_WAIT", 0.001)
    monkeypatch.setattr(retries, "_LONGEST_WAIT", 0.01)


def source_of(model, kind="probabilities", cost=None):
    return ValueSource(open_reader(model, kind, []), cost or Cost())


def read(model, texts, kind="probabilities", cost=None):
    """Whether each text says "refund", and the problems."""
    source = source_of(model, kind, cost)
    return source.table(texts, [says("refund")]).says_refund.round().tolist(), source.problems([])


def size_of(body):
    return sum(len(turn["content"]) for turn in body["messages"])


def refuse_long_prompts(server, refusal, longest=4000):
    chat = server.chat
    server.chat = lambda body: refusal if size_of(body) > longest else chat(body)
    return chat


def share_one_pool(server, room, status):
    """As in llama.cpp, every running request fails once they are too many for the pool."""
    chat, running, failures, lock = server.chat, [], [], threading.Lock()

    def pooled(body):
        with lock:
            running.append(failed := threading.Event())
            for each in running * (len(running) > room):
                each.set()
        failed.wait(0.02)
        with lock:
            running.remove(failed)
        return (failures.append(1) or (status, POOL_FULL)) if failed.is_set() else chat(body)

    server.chat = pooled
    return failures


@either_client
@pytest.mark.parametrize(
    ("kind", "room", "status"), [("probabilities", 1, 500), ("json", 2, 500), ("joint", 3, 400)]
)
def test_a_full_pool_gets_fewer_requests_and_whole_texts(server, model, kind, room, status):
    failures = share_one_pool(server, room, status)
    assert read(model(server), ENDS_IN_REFUND, kind) == ([1] * 40, [])
    assert 0 < len(failures) < 40


@either_client
def test_a_text_is_not_cut_while_others_fill_the_pool(server, model):
    chat = refuse_long_prompts(server, (500, POOL_FULL), longest=600)
    (value,), (problem,) = read(model(server), ENDS_IN_REFUND[:1])
    assert math.isnan(value)
    assert "Give the server a larger context" in problem
    server.chat = chat
    assert read(model(server), ENDS_IN_REFUND[:1]) == ([1], [])


def test_examples_are_shortened_where_the_pool_is_too_small_for_them_alone(server):
    refuse_long_prompts(server, (500, POOL_FULL))
    with dspy.context(lm=featopt.connect(server.url)):
        assert FeatureProposer(1, 2)(task=TASK, examples=[(TOO_LONG, "calm")] * 4).features


def test_a_limit_on_tokens_a_minute_cuts_no_text(server):
    said = "This request would exceed your rate limit of 30,000 input tokens per minute."
    error = {"type": "error", "error": {"type": "rate_limit_error", "message": said}}
    reply = {"type": "text", "text": '{"answers": {"says_refund": true}}'}
    server.queue = [(429, error), (200, {"content": [reply], "stop_reason": "end_turn"})]
    lm = dspy.LM("anthropic/claude-sonnet-4-5", api_base=server.url, api_key="none")
    assert read(lm, ENDS_IN_REFUND[:1], "json") == ([1], [])
    assert server.bodies[0] == server.bodies[1]


@either_client
@pytest.mark.parametrize(
    ("status", "message"),
    [
        (400, "request (2036 tokens) exceeds the available context size (1024 tokens)"),
        (400, "The number of tokens to keep from the prompt is greater than the context length."),
        (400, "However, the model is loaded with context length of only 4096 tokens"),
        (200, "request (2036 tokens) exceeds the available context size (1024 tokens)"),
        (400, "The input (9000 tokens) is longer than the model's context length (4096 tokens)."),
        (400, "Input length (4094 tokens) exceeds the maximum allowed length (4090 tokens)."),
        (400, "the prompt is longer than the context length currently available to the model"),
        (400, "max_tokens must be at least 1, got 0."),
        (400, "The prompt (length 4097) is longer than the maximum model length of 4096."),
    ],
)
def test_an_overlong_text_is_read_from_its_start_in_any_wording(server, model, status, message):
    refuse_long_prompts(server, (status, {"error": {"message": message}}))
    values, (problem,) = read(model(server), [TOO_LONG, "Hello."])
    assert values == [1, 0]
    assert problem.endswith("read from their start only: 1.")


def end_replies_at(server, window):
    """A character is a token here. Like vLLM, it lowers the cap to the room that is left."""
    chat = server.chat

    def clamped(body):
        (status, reply), used = chat(body), size_of(body)
        if body["max_tokens"] == 1 or window - used >= 30:
            return status, reply
        choice = {"message": {"role": "assistant", "content": '{"'}, "finish_reason": "length"}
        usage = {"prompt_tokens": used, "completion_tokens": window - used}
        return 200, reply | {"choices": [choice], "usage": usage}

    server.chat = clamped


@pytest.mark.parametrize("kind", ["json", "joint"])
@pytest.mark.parametrize("told", ["max_model_len", "n_ctx", "nothing", "to ones own lm"])
def test_a_prompt_that_only_just_fits_is_shortened_for_its_reply(server, kind, told):
    text = TOO_LONG[:3000]
    read(server.url, [text[:-1] + "!"], kind)
    end_replies_at(server, window := size_of(server.bodies[-1]) + 3)
    cards = {"max_model_len": {"max_model_len": window}, "n_ctx": {"meta": {"n_ctx": window}}}
    server.models = {"data": [{"id": "stub", **cards.get(told, {})}]}
    values, (problem,) = read(own_lm(server) if "own" in told else server.url, [text], kind)
    assert values == [1]
    assert problem.endswith("read from their start only: 1.")


def test_a_reply_that_ends_at_its_own_cap_shortens_no_text(server):
    def rambling(body):
        choice = {"message": {"role": "assistant", "content": "{"}, "finish_reason": "length"}
        usage = {"prompt_tokens": 4000, "completion_tokens": body["max_tokens"]}
        return 200, {"model": "stub", "choices": [choice], "usage": usage}

    server.chat = rambling
    with dspy.context(lm=own_lm(server)), pytest.raises(BadReplyError):
        Extractor([says("red")])(text=TOO_LONG)


def test_a_cut_value_is_kept_only_while_the_window_is_the_same(server):
    text, again = TOO_LONG.removeprefix("A refund.") + "A refund.", Cost()
    chat = refuse_long_prompts(server, (400, {"error": {"code": "context_length_exceeded"}}))
    assert read(server.url, [text])[0] == read(server.url, [text], cost=again)[0] == [0]
    assert again.cached_reads == 1
    server.chat, server.models["data"][0]["max_model_len"] = chat, 32768
    assert read(server.url, [text]) == ([1], [])


@either_client
def test_a_stored_value_that_was_cut_for_no_known_reason_is_read_again(server, model, tmp_path):
    cut, whole = ENDS_IN_REFUND[:2]
    with Journal(tmp_path).recording():
        source = source_of(model(server))
        keys = source._keys([cut, whole], [says("refund")])
        Answers(source.reader.record.identity).keep(
            {keys[x]["says_refund"]: Answer({"value": [0.1], "was_cut": x == cut}) for x in keys}
        )
    with Journal(tmp_path).recording():
        assert read(model(server), [cut, whole]) == ([1, 0], [])


@pytest.mark.parametrize("model", [by_address, lambda server: own_lm(server, timeout=1.5)])
def test_time_outs_in_the_queue_of_a_server_that_answers_do_not_end_a_run(
    server, model, monkeypatch
):
    """It is so slow that a request with two ahead of it is never answered."""
    chat, places, late = server.chat, threading.Semaphore(2), []

    def slow(body):
        if not places.acquire(blocking=False):
            late.append(body)
            return time.sleep(2) or (None, None)
        time.sleep(0.01)
        places.release()
        return chat(body)

    server.chat = slow
    monkeypatch.setenv("FEATOPT_TIMEOUT", "1.5")
    monkeypatch.setenv("FEATOPT_PATIENCE", "0")
    assert read(model(server), ENDS_IN_REFUND) == ([1] * 40, [])
    assert late


def test_a_server_that_answers_nobody_is_given_up(server, monkeypatch):
    source = source_of(server.url)
    server.chat = lambda _: time.sleep(2) or (None, None)
    monkeypatch.setenv("FEATOPT_TIMEOUT", "0.1")
    monkeypatch.setenv("FEATOPT_PATIENCE", "0")
    with pytest.raises(ModelError, match="longer than featopt waits"):
        source.table(ENDS_IN_REFUND, [says("refund")])
    assert len(server.headers_seen) <= 1 + 4


@pytest.mark.parametrize(
    ("seconds_each", "at_once", "least", "most"),
    [(15, 1, 1, 3), (200, 1, 1, 1), (60, 256, 256, 256), (0.5, 4, 32, 33)],
)
def test_the_queue_at_a_slow_server_stays_far_from_the_time_out(seconds_each, at_once, least, most):
    limit = ConcurrencyLimit(4, 32, 256)
    limit.adapt(1, seconds_each, was_full=False, timeout=300)
    for _ in range(2000):
        limit.adapt(1, seconds_each * max(1, int(limit.size) / at_once), True, timeout=300)
    assert least <= int(limit.size) <= most


def test_requests_that_fail_together_halve_the_limit_once_and_it_returns_slowly():
    limit, sizes = ConcurrencyLimit(32), []
    for _ in range(32):
        limit.back_off(Admission(32, 0))
    for _ in range(1000):
        sizes.append(int(limit.size))
        limit.adapt(1, 0.1, was_full=True)
    assert (sizes[0], sizes[40], sizes[-1]) == (16, 16, 32)
