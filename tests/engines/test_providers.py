"""What other providers refuse, models that think, and the probe before a job."""

import json
import sys

import dspy
import pytest
from scripted import TASK, Script, answer, draft, response, run, says
from stub_server import unused_url

import featopt
from featopt.cli import main
from featopt.errors import ModelError
from featopt.modules import FeatureProposer
from featopt.readers.choose import open_reader
from featopt.readers.value_source import ValueSource
from featopt.runtime.cost import Cost


def thinks(_):
    return answer({"<think>": 0.99, "Yes": 0.01})


def own_lm(server, name="hosted_vllm/stub", **options):
    return dspy.LM(name, api_base=server.url, api_key="sk-secret", **options)


def read(model, notes):
    source = ValueSource(open_reader(model, "probabilities", notes), Cost())
    return source.table(["A refund."], [says("refund")]).says_refund[0]


def test_reads_keep_the_thinking_setting_of_ones_own_lm(server):
    server.has_logprobs = True
    assert read(own_lm(server, reasoning_effort="none"), []) == pytest.approx(0.9)
    assert [body["reasoning_effort"] for body in server.bodies] == ["none", "none"]


def test_ones_own_lm_that_thinks_is_read_by_json(server):
    server.has_logprobs, server.script.answerer, notes = True, thinks, []
    assert read(own_lm(server, reasoning_effort="high"), notes) == 1
    assert "thinks before it answers" in notes[0]


def test_a_served_model_that_always_thinks_fails_before_any_work(server):
    server.has_logprobs, server.script.answerer = True, thinks
    with pytest.raises(ModelError, match=r"'<think>'.*thinks first.*entailment"):
        run(lm=server.url, method="pooled")
    assert len(server.bodies) == 1


def test_a_managed_model_that_always_thinks_fails_before_any_work(starts):
    script = Script()
    with pytest.raises(ModelError, match="thinks first"):
        run(script, reader="vllm:thinker", method="pooled")
    assert not script.requests


def test_a_server_that_ignores_schemas_fails_before_it_sees_a_text(server, tmp_path):
    server.script.extractor = lambda _: response("Yes, blue!")
    with pytest.raises(ModelError, match="must enforce a `response_format`"):
        run(lm=server.url, run_dir=tmp_path)
    assert "Message 0-" not in str(server.bodies)
    assert run(run_dir=tmp_path).holdout.score == 1  # the folder is still free for another model


def test_an_overflow_that_speaks_of_schemas_costs_no_limit(server):
    said = "This model's maximum context length is 9 tokens (5 in the response_format schemas)."
    server.queue = [(400, {"error": {"message": said}})]
    with dspy.context(lm=featopt.connect(server.url)):
        FeatureProposer(1, 2)(task=TASK, examples=[("Red.", "calm"), ("Blue.", "calm")])
    assert '"minItems": 1' in json.dumps(server.bodies[-1])


def test_the_responses_api_gets_a_cap_that_it_takes(server):
    refusal = 403, {"error": {"message": "You are not allowed to request logprobs from this model"}}
    server.queue, notes = [refusal], []
    open_reader(own_lm(server, "openai/gpt-4o-mini"), "probabilities", notes)
    assert server.bodies[0]["max_output_tokens"] == 16
    assert "gives no logprobs" in notes[0]


def test_a_403_for_logprobs_is_no_bad_key(server):
    server.queue, notes = [(403, {"error": {"message": "No logprobs for you."}})], []
    assert read(server.url, notes) == 1
    assert "gives no logprobs" in notes[0]


@pytest.mark.parametrize("model", [lambda server: server.url, own_lm])
@pytest.mark.parametrize(
    ("refused", "message", "kept"),
    [
        ("minItems", "output_config.format.schema: 'minItems' over 1 is not supported", "pattern"),
        ("maxLength", "Failed to initialize samplers: failed to parse grammar", "minItems"),
    ],
)
def test_limits_that_a_provider_refuses_are_left_to_words(server, model, refused, message, kept):
    def strict(body):
        if f'"{refused}":' in json.dumps(body):
            refusals.append(body)
            return 400, {"error": {"message": message}}
        return chat(body)

    chat, server.chat, refusals = server.chat, strict, []
    server.script.proposer = lambda _: {"features": [draft("red"), draft("blue")]}
    with dspy.context(lm=featopt.connect(model(server))):
        for seed in (0, 1):
            proposal = FeatureProposer(2, 2)(task=TASK, examples=[("Red.", "calm")], seed=seed)
            assert len(proposal.features) == 2
    assert len(refusals) == 1
    assert f'"{kept}":' in (sent := json.dumps(server.bodies[-1]))
    assert f"{refused}: " in sent


@pytest.mark.parametrize("model", [lambda server: server.url, own_lm])
def test_llama_cpp_gets_no_string_so_long_that_it_drops_the_grammar(server, model):
    def llama_cpp(body):
        if '"maxLength": 2000' in json.dumps(body):
            failures.append(body)
            return 500, {"error": {"message": "Failed to parse input at pos 22: Sure! Here"}}
        return chat(body)

    chat, server.chat, failures = server.chat, llama_cpp, []
    server.models["data"][0]["owned_by"] = "llamacpp"
    with dspy.context(lm=featopt.connect(model(server))):
        assert FeatureProposer(1, 2)(task=TASK, examples=[("Red.", "calm")]).features
    assert len(failures) == (model is own_lm)  # which does not say what serves it
    assert '"maxLength": 1999' in json.dumps(server.bodies[-1])


@pytest.fixture
def doctor(monkeypatch, capsys):
    monkeypatch.setattr("featopt.doctor._READING_SECONDS", 0.1)

    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["featopt", "doctor", *arguments])
        with pytest.raises(SystemExit) as ending:
            main()
        lines = (line.partition(": ") for line in capsys.readouterr().out.splitlines())
        return ending.value.code, {x[8:]: f"{x[:8].strip()}: {y}" for x, _, y in lines}

    return command


def test_the_doctor_passes_a_sound_set_up(doctor, server, gpus):
    gpus((81_920, 81_000))
    fruit = {"codes": ["qx7", "zv9"], "colour": "It is yellow.", "taste": "sour"}
    server.as_vllm().script.describer = lambda _: fruit
    status, found = doctor("--lm", server.url)
    assert status == 0
    assert found["Memory"] == "ok: A100: 79.1 of 80.0 GiB free."
    assert found["Speed"].endswith("in batches.")
    assert [x for x, said in found.items() if not said.startswith("ok")] == ["Prefix caching"]


def test_the_doctor_names_a_remedy_for_each_failure(doctor, server, gpus, monkeypatch):
    gpus((81_920, 900), driver="550.54.15")
    monkeypatch.setattr("featopt.doctor._torch_has_cuda", lambda: False)
    server.as_vllm().script = Script(answerer=thinks, extractor=lambda _: response("Well,"))
    status, found = doctor("--lm", server.url)
    assert status == 1
    remedies = {
        "Driver": "Upgrade it to 580",
        "Memory": "--gpu-memory-utilization",
        "Schemas": "must enforce",
        "Thinking": "Name another model",
    }
    assert all(remedy in found[subject] for subject, remedy in remedies.items())
    assert "is running" in doctor("--lm", unused_url())[1]["Model"]


@pytest.mark.parametrize(
    ("mamba_block", "advised", "useless"),
    [("528", "--prefix-match-unit", "--block-size"), ("None", "--block-size", "--prefix-match")],
)
def test_the_remedy_for_prefix_caching_suits_the_model(
    doctor, server, mamba_block, advised, useless
):
    server.as_vllm().script.describer = lambda _: {}
    server.metrics = (
        'vllm:prefix_cache_hits_total{engine="0"} 0.0\n'
        f'vllm:cache_config_info{{block_size="528",mamba_block_size="{mamba_block}"}} 1.0\n'
    ).encode()
    remedy = doctor("--lm", server.url)[1]["Prefix caching"]
    assert advised in remedy
    assert useless not in remedy
