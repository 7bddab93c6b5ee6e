"""How encoders are batched and trimmed, on tiny models with random weights."""

import pytest
import torch
import transformers

from featopt.engines.embedded.batches import Batches
from featopt.engines.embedded.deberta import LeanDeberta, leaner


def tiny_deberta(**options):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "pooler_hidden_size": 16, "intermediate_size": 16}
    usual = {"share_att_key": True, "position_buckets": 16, "pos_att_type": ["c2p", "p2c"]}
    config = transformers.DebertaV2Config(
        vocab_size=50,
        num_hidden_layers=2,
        num_attention_heads=2,
        relative_attention=True,
        max_position_embeddings=64,
        initializer_range=0.5,
        **sizes | usual | options,
    )
    return transformers.DebertaV2ForSequenceClassification(config).eval().requires_grad_(False)


@pytest.mark.parametrize("lengths", [[1], [5, 2], [3, 60, 17]])
def test_the_lean_deberta_gives_the_stock_logits_whatever_shares_its_batch(lengths):
    stock = tiny_deberta()
    rows = [torch.randint(1, 50, (length,)).tolist() for length in lengths]
    lean = leaner(stock).eval()
    assert isinstance(lean, LeanDeberta)
    with torch.inference_mode():
        found = Batches("cpu", 0).run({"input_ids": rows}, lambda batch: lean(**batch).logits)
    expected = torch.cat([stock(torch.tensor([row])).logits for row in rows])
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("other", [{"share_att_key": False}, {"conv_kernel_size": 3}])
def test_other_kinds_of_deberta_stay_as_they_are(other):
    assert leaner(stock := tiny_deberta(**other)) is stock


def test_batches_shrink_until_they_fit_and_then_stay_smaller():
    batches, sizes = Batches("cpu", 0), []
    batches.tokens = 320

    def model(batch):
        sizes.append(batch["input_ids"].numel())
        if sizes[-1] > 100:
            raise torch.OutOfMemoryError
        return batch["input_ids"][:, 0]

    found = batches.run({"input_ids": [[row] * 10 for row in range(38)]}, model)
    assert found.tolist() == list(range(38))
    assert sizes == [320, 160, 80, 80, 80, 80, 60]


@pytest.mark.parametrize(
    ("float_bytes", "shapes"),
    [(2, [(10, 32), (64, 16), (6, 16)]), (4, [(10, 32), (32, 16), (32, 16), (6, 16)])],
)
def test_a_cpu_pads_little_and_takes_fewer_of_wider_floats(float_bytes, shapes):
    seen = []

    def model(batch):
        seen.append(batch["input_ids"].shape)
        return batch["input_ids"][:, 0]

    rows = [[row] * (16 if row % 8 else 32) for row in range(80)]
    assert Batches("cpu", 0, float_bytes).run({"input_ids": rows}, model).tolist() == [*range(80)]
    assert seen == shapes


def test_one_row_that_does_not_fit_is_an_error():
    def model(batch):
        raise torch.OutOfMemoryError

    with pytest.raises(torch.OutOfMemoryError):
        Batches("cpu", 0).run({"input_ids": [[1, 2], [3]]}, model)


@pytest.mark.parametrize(
    "changed",
    [lambda *_: 1 / 0, lambda scores, _: torch.zeros(2, 2, 16, 16)],
    ids=["fails", "errs"],
)
def test_a_lean_deberta_that_fails_its_self_check_gives_way_to_the_stock_one(monkeypatch, changed):
    monkeypatch.setattr("featopt.engines.embedded.deberta._by_distance", changed)
    with pytest.warns(UserWarning, match="stock model runs"):
        assert leaner(stock := tiny_deberta()) is stock
