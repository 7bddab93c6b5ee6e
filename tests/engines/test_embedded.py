"""The in-process machinery, on tiny models with random weights."""

import threading
from concurrent.futures import ThreadPoolExecutor

import llguidance
import pytest
import torch
import transformers
from scripted import TINY_MODEL, make_rows, run

import featopt
from featopt.engines.embedded.branches import PackedBranches, SingleBranch, can_pack
from featopt.engines.embedded.checkpoint import Checkpoint
from featopt.engines.embedded.generation import Generation, generate
from featopt.engines.embedded.hardware import Hardware, detect_hardware
from featopt.engines.embedded.int8 import Int8Linear
from featopt.engines.embedded.request_queue import RequestQueue
from featopt.errors import ModelError


def tiny(family, **options):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        family,
        vocab_size=64,
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        head_dim=8,
        initializer_range=0.3,
        **options,
    )
    return transformers.AutoModelForCausalLM.from_config(config).eval().requires_grad_(False)


def plain_logits(model, tokens):
    return model(torch.tensor([tokens])).logits[0, -1]


def generation(prompt, **options):
    defaults = {"max_tokens": 6, "temperature": 0, "top_p": 1, "end_tokens": frozenset()}
    return Generation(prompt, randomness=torch.Generator().manual_seed(0), **defaults | options)


@pytest.mark.parametrize("family", ["llama", "qwen3"])
def test_packed_branches_give_the_logits_of_separate_sequences(family):
    model = tiny(family)
    branches, long = PackedBranches(model), [n % 60 for n in range(700)]
    assert can_pack(model.config)
    for prefix in ([1, 2, 3, 4], [1, 2, 9], []):
        branches.restart(prefix)
        first = branches.extend({0: [5], 1: long, 2: [6, 7]})
        second = branches.extend({2: [8], 0: [9, 10]})
        expected = [[5], long, [6, 7], [6, 7, 8], [5, 9, 10]]
        for logits, tokens in zip([*first, *second], expected, strict=True):
            torch.testing.assert_close(
                logits, plain_logits(model, prefix + tokens), atol=1e-3, rtol=0
            )


def test_a_shared_prefix_is_computed_once_even_across_batches():
    model, computed = tiny("llama"), []
    model.get_input_embeddings().register_forward_hook(
        lambda _, ids, __: computed.append(ids[0].numel())
    )
    branches, prefix = PackedBranches(model), list(range(40))
    for endings in ([50, 51, 52], [53, 54]):
        generate(branches, [generation([*prefix, end], max_tokens=1) for end in endings])
    assert sum(computed) == 40 + 5


def test_prompts_that_start_alike_share_those_tokens_and_reply_as_they_would_alone():
    model, computed = tiny("llama"), []
    texts, questions = [[7, 8, 9, 10], [7, 8, 20], [30] * 600], [[1, 2], [1, 3], [1, 3], [4]]
    prompts = [[60, 61, *text, *question] for text in texts for question in questions]
    alone = [generation(prompt) for prompt in prompts]
    for each in alone:
        generate(SingleBranch(model), [each])
    model.get_input_embeddings().register_forward_hook(
        lambda _, ids, __: computed.append(ids[0].numel())
    )
    generate(PackedBranches(model), together := [generation(prompt) for prompt in prompts])
    assert [each.tokens for each in together] == [each.tokens for each in alone]
    assert sum(computed) == 2 + (4 + 1 + 600) + 3 * (2 + 1 + 1 + 1) + 5 * len(prompts)


def test_a_sliding_window_model_runs_unpacked_and_matches_transformers():
    model, prompt = tiny("mistral", sliding_window=4), [3, 4, 5, 6, 7, 8, 9]
    assert not can_pack(model.config)
    generate(SingleBranch(model), [ours := generation(prompt)])
    expected = model.generate(torch.tensor([prompt]), max_new_tokens=6, eos_token_id=None)
    assert ours.tokens == expected[0, len(prompt) :].tolist()


def test_top_p_cuts_the_tail():
    sampler = generation([0], temperature=1, top_p=0.7, max_tokens=999)
    for _ in range(200):
        sampler.advance(torch.tensor([0.5, 0.3, 0.15, 0.05]).log())
    assert set(sampler.tokens) == {0, 1}


def test_the_grammar_waits_for_the_end_of_thinking():
    vocabulary = llguidance.LLTokenizer("byte")
    grammar = llguidance.LLMatcher(vocabulary, llguidance.LLMatcher.grammar_from_regex("yes"))
    thinker = generation([0], grammar=grammar, thought_end=ord("!"), max_tokens=20)
    assert thinker.take_forced() == []
    for letter in b"hm!":
        thinker.advance(torch.eye(vocabulary.vocab_size)[letter])
    while thinker.finish_reason is None:
        thinker.advance(torch.zeros(vocabulary.vocab_size))
    assert (bytes(thinker.tokens[thinker.answer_start :]), thinker.finish_reason) == (
        b"yes",
        "stop",
    )


@pytest.mark.parametrize("float_type", [torch.float32, torch.bfloat16])
def test_int8_copes_with_an_outlier_channel_and_ignores_the_batch(float_type):
    if float_type == torch.bfloat16 and not torch.cpu.get_capabilities().get("avx512_bf16"):
        pytest.skip("this CPU has no bfloat16")
    torch.manual_seed(0)
    layer, inputs = torch.nn.Linear(256, 64).requires_grad_(False), torch.randn(20, 256)
    inputs[:, 7], layer.weight[:, 7] = 100, 0
    quantized, exact, inputs = Int8Linear(layer, float_type), layer(inputs), inputs.to(float_type)
    assert (quantized(inputs) - exact).norm() / exact.norm() < 0.1
    torch.testing.assert_close(quantized(inputs[:3]), quantized(inputs)[:3], atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("cuda", "mps", "instructions", "expected"),
    [
        (True, False, {}, Hardware("cuda", "bfloat16")),
        (False, True, {}, Hardware("mps", "float16")),
        (False, False, {"avx512_bf16": True, "avx2": True}, Hardware("cpu", "bfloat16")),
        (False, False, {"avx512_bf16": False, "avx2": True}, Hardware("cpu", "int8")),
        (False, False, {"neon": True}, Hardware("cpu", "float32")),
    ],
)
def test_the_dtype_follows_the_hardware(monkeypatch, cuda, mps, instructions, expected):
    monkeypatch.delenv("FEATOPT_DTYPE", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: True)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: instructions)
    assert detect_hardware() == expected


def test_calls_from_many_threads_share_batches_and_failures(monkeypatch):
    monkeypatch.setattr("featopt.engines.embedded.request_queue._GATHER_SECONDS", 30)
    batcher, batches, together = RequestQueue(4), [], threading.Barrier(8)

    def work(batch):
        batches.append(batch)
        if 0 in batch:
            raise MemoryError

    def call(number):
        together.wait()
        batcher.submit(number, work)

    with ThreadPoolExecutor(8) as pool:
        calls = [pool.submit(call, number) for number in range(8)]
    assert sorted(map(len, batches)) == [4, 4]
    failed = {number for number, call in enumerate(calls) if call.exception()}
    assert failed == set(next(batch for batch in batches if 0 in batch))


def test_a_folder_without_a_model_is_a_clear_error(tmp_path):
    with pytest.raises(ModelError, match="Cannot load the model"):
        featopt.connect(tmp_path)


def test_a_reply_is_never_tidied(tmp_path):
    words = {word: at for at, word in enumerate(["[UNK]", "[SEP]", "[CLS]", "well", "?"])}
    transformers.BertTokenizer(words, clean_up_tokenization_spaces=True).save_pretrained(tmp_path)
    transformers.BertConfig().save_pretrained(tmp_path)
    assert Checkpoint(str(tmp_path)).tokenizer.clean_up_tokenization_spaces is False


def test_the_whole_job_runs_on_a_real_tiny_model(tmp_path):
    settings = featopt.APO(example_sets=1, trials=1, select_rows=10, reasoning_chars=80)
    result = run(rows=make_rows(32), lm=TINY_MODEL, method=settings, n_features=2, run_dir=tmp_path)
    assert result.trials.objective.notna().any()
    assert result.holdout.rows == 8
    assert result.cost.missing_reads < result.cost.reads / 2
    new = ["The lamp is broken.", "Thanks a lot."]
    assert featopt.load(tmp_path).predict(new).equals(result.predict(new))
    assert set(result.predict(new)) <= {"calm", "urgent"}
