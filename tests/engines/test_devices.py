"""Each device that this machine has gives what stock transformers gives on the CPU."""

import copy

import llguidance
import pytest
import torch
from test_embedded import plain_logits, tiny
from test_encoders import tiny_deberta

from featopt.engines.embedded.attention import without_cudnn_attention
from featopt.engines.embedded.batches import Batches
from featopt.engines.embedded.branches import PackedBranches, SingleBranch
from featopt.engines.embedded.deberta import leaner
from featopt.engines.embedded.generation import Generation, generate

cudnn_is_allowed = torch.backends.cuda.cudnn_sdp_enabled


@pytest.fixture(params=["cpu", "cuda", "mps"])
def device(request):
    if not getattr(torch, request.param).is_available():
        pytest.skip(f"this machine has no {request.param}")
    return request.param


def reply(branches, device, temperature=0, seed=0, **options):
    randomness = torch.Generator(device).manual_seed(seed)
    generation = Generation([3, 4, 5], 12, temperature, 0.9, randomness, frozenset(), **options)
    generate(branches, [generation])
    return generation


def test_entailment_gives_the_stock_logits(device):
    stock = tiny_deberta()
    rows = [torch.randint(1, 50, (length,)).tolist() for length in (3, 60, 17, 1)]
    lean = leaner(copy.deepcopy(stock).to(device)).eval()
    with torch.inference_mode():
        found = Batches(device, 0).run({"input_ids": rows}, lambda batch: lean(**batch).logits)
    expected = torch.cat([stock(torch.tensor([row])).logits for row in rows])
    torch.testing.assert_close(found.cpu(), expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("family", ["llama", "qwen3"])
def test_packed_branches_give_the_stock_logits(device, family):
    stock, added = tiny(family), [[5], [n % 60 for n in range(700)], [6, 7]]
    branches = PackedBranches(copy.deepcopy(stock).to(device))
    branches.restart([1, 2])
    expected = torch.stack([plain_logits(stock, [1, 2, *tokens]) for tokens in added])
    found = branches.extend(dict(enumerate(added))).cpu()
    torch.testing.assert_close(found, expected, atol=1e-2, rtol=0)


def test_the_alternatives_are_the_likeliest_tokens(device):
    stock = tiny("llama")
    expected = plain_logits(stock, [3, 4, 5]).log_softmax(-1).topk(3)
    first = reply(SingleBranch(stock.to(device)), device, n_alternatives=3).alternatives[0]
    assert [token for token, _ in first] == expected.indices.tolist()
    assert [chance for _, chance in first] == pytest.approx(expected.values.tolist(), abs=1e-3)


def test_a_sampled_reply_follows_its_seed_and_its_grammar(device):
    def sampled(seed):
        digits = llguidance.LLMatcher.grammar_from_regex("[0-9]{12}")
        grammar = llguidance.LLMatcher(llguidance.LLTokenizer("byte"), digits)
        return bytes(reply(branches, device, 2, seed, grammar=grammar).tokens)

    branches = PackedBranches(tiny("llama").to(device))
    assert sampled(0).isdigit()
    assert sampled(0) == sampled(0) != sampled(1)


def test_models_run_without_cudnn_attention_and_leave_it_on():
    model, seen = tiny("llama"), []
    model.register_forward_hook(lambda *_: seen.append(cudnn_is_allowed()))
    reply(PackedBranches(model), "cpu")
    Batches("cpu", 0).run({"input_ids": [[1, 2]]}, lambda batch: model(**batch).logits)
    assert set(seen) == {False}
    assert cudnn_is_allowed()


def test_cudnn_attention_stays_off_until_the_last_model_is_done():
    first, second = without_cudnn_attention(), without_cudnn_attention()
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    is_allowed_between = cudnn_is_allowed()
    second.__exit__(None, None, None)
    assert (is_allowed_between, cudnn_is_allowed()) == (False, True)
