"""Where models in this process run, and what happens when a fast path or the memory fails."""

import pytest
import torch
import transformers
from scripted import TINY_ENTAILMENT_MODEL, TINY_MODEL, run, says

import featopt
from featopt.engines.connect import entailment_model
from featopt.engines.embedded import int8
from featopt.engines.embedded.checkpoint import Checkpoint
from featopt.engines.embedded.encoders import EntailmentModel
from featopt.engines.embedded.engine import EmbeddedEngine
from featopt.engines.embedded.hardware import Hardware, detect_hardware
from featopt.errors import ModelError
from featopt.modules.answers import one_token_request


@pytest.fixture
def cpu_with_bfloat16(monkeypatch):
    monkeypatch.delenv("FEATOPT_DTYPE", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": True})
    monkeypatch.setattr(int8, "passes_self_check", lambda _: True)


@pytest.mark.parametrize(
    ("fitted", "expected"),
    [
        (None, "int8-bfloat16"),
        ("bfloat16", "bfloat16"),
        ("int8", "int8"),
        ("float16", "int8-bfloat16"),
    ],
)
def test_a_reader_keeps_the_dtype_it_was_fitted_in_where_that_is_native(
    cpu_with_bfloat16, fitted, expected
):
    assert detect_hardware(for_entailment=True, fitted_dtype=fitted) == Hardware("cpu", expected)


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_stored_result_is_read_as_it_was_fitted(cpu_with_bfloat16, monkeypatch, tmp_path):
    with monkeypatch.context() as released:
        released.setenv("FEATOPT_DTYPE", "int8")
        released.setattr("featopt.engines.connect._loaded", {})
        run(reader=TINY_ENTAILMENT_MODEL, features=[says("refund")], n_features=1, run_dir=tmp_path)
    monkeypatch.setattr("featopt.engines.connect._loaded", {})
    assert entailment_model(TINY_ENTAILMENT_MODEL).identity["dtype"] == "int8-bfloat16"
    assert featopt.load(tmp_path)._state.reader().record.identity["dtype"] == "int8"


@pytest.mark.parametrize(
    "broken", [lambda *_: torch.ops.onednn.moved(), lambda *_: torch.zeros(16, 64)]
)
def test_int8_that_fails_its_self_check_gives_way_to_floats(monkeypatch, broken):
    monkeypatch.setattr(int8, "passes_self_check", int8.passes_self_check.__wrapped__)
    monkeypatch.setattr(int8.Int8Linear, "multiply", broken)
    monkeypatch.setattr(int8.FbgemmLinear, "multiply", broken)
    with pytest.warns(UserWarning, match="int8 does not work"):
        assert detect_hardware("int8") == Hardware("cpu", "float32")


@pytest.mark.skipif(not torch.cpu.get_capabilities().get("avx2"), reason="FBGEMM needs AVX2")
def test_fbgemm_serves_a_cpu_without_vnni_for_as_long_as_torch_has_it(monkeypatch):
    torch.manual_seed(0)
    layer, inputs = torch.nn.Linear(256, 64).requires_grad_(False), torch.randn(5, 256)
    found, expected = (kind(layer)(inputs) for kind in (int8.FbgemmLinear, int8.Int8Linear))
    torch.testing.assert_close(found, expected, atol=0.01, rtol=0)

    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx_vnni": True})
    assert int8.fastest_layer(torch.float32) is int8.Int8Linear
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx2": True})
    assert int8.fastest_layer(torch.float32) is int8.FbgemmLinear
    monkeypatch.delattr(torch, "_make_per_channel_quantized_tensor")
    assert int8.fastest_layer(torch.float32) is int8.Int8Linear


@pytest.mark.parametrize(("free", "device"), [(40_000, "cuda"), (300, "cpu")])
def test_an_encoder_leaves_a_full_gpu_alone(monkeypatch, gpus, recwarn, free, device):
    gpus((81_920, free))
    monkeypatch.delenv("FEATOPT_DTYPE", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: True)
    checkpoint = Checkpoint(TINY_ENTAILMENT_MODEL)
    assert checkpoint.hardware.device == device
    assert checkpoint.gpu_bytes == pytest.approx(2 * 82e6 * (device == "cuda"), rel=0.02)
    assert any("gpu-memory-utilization" in str(x.message) for x in recwarn) == (device == "cpu")


@pytest.mark.parametrize("stage", ["loading", "reading"])
def test_a_lack_of_memory_names_its_remedy(monkeypatch, stage):
    def fail(*_, **__):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 20.00 MiB")

    model = EntailmentModel(Checkpoint(TINY_ENTAILMENT_MODEL))
    place = (transformers.PreTrainedModel, "to") if stage == "loading" else (model, "_logits")
    monkeypatch.setattr(*place, fail)
    with pytest.raises(ModelError, match=r"too little memory.*--gpu-memory-utilization"):
        model.entails(["It rains."], ["It is wet."])


def test_a_template_that_writes_the_date_writes_the_same_one_every_day(monkeypatch):
    checkpoint, prompts = Checkpoint(TINY_MODEL), []
    checkpoint.tokenizer.chat_template = "{{ strftime_now('%d %B %Y') }}{{ messages[0].content }}"
    engine = EmbeddedEngine(checkpoint)
    monkeypatch.setattr(engine._queue, "submit", lambda x, _: prompts.append(x.prompt) or 1 / 0)
    with pytest.raises(ZeroDivisionError):
        engine.complete(one_token_request(featopt.connect(engine), "Answer.", ["Hello."]))
    assert engine._tokenizer.decode(prompts[0]).startswith("01 January 2026")
