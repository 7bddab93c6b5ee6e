"""Which device and number format a model runs in."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch

from featopt.engines.embedded import int8
from featopt.engines.gpu_memory import WORKING_BYTES, visible_gpus
from featopt.errors import InputError, ModelError

DTYPE_VARIABLE = "FEATOPT_DTYPE"
# Each with the type of its activations.
_DTYPES = {
    "int8": torch.float32,
    "int8-bfloat16": torch.bfloat16,
    "bfloat16": torch.bfloat16,
    "float16": torch.float16,
    "float32": torch.float32,
}


@dataclass(frozen=True)
class Hardware:
    device: str
    dtype: str

    @property
    def float_type(self) -> torch.dtype:
        return _DTYPES[self.dtype]

    @property
    def is_int8(self) -> bool:
        return self.dtype.startswith("int8")


def detect_hardware(
    dtype: str | None = None,
    *,
    for_entailment: bool = False,
    fitted_dtype: str | None = None,
    use_gpu: bool = True,
) -> Hardware:
    """The best device here, in its fastest dtype unless `dtype` or $FEATOPT_DTYPE names another.
    `fitted_dtype` is kept if the device runs it well."""
    device, native = _native_dtypes(for_entailment, use_gpu)
    fastest = fitted_dtype if fitted_dtype and fitted_dtype in native else native[0]
    dtype = dtype or os.environ.get(DTYPE_VARIABLE, "").lower() or fastest
    if dtype not in _DTYPES:
        raise InputError(f"{DTYPE_VARIABLE} must be one of {', '.join(_DTYPES)}, not {dtype!r}.")
    if not (chosen := Hardware(device, dtype)).is_int8:
        return chosen
    if int8.passes_self_check(chosen.float_type):
        return Hardware("cpu", dtype)
    return Hardware("cpu", str(chosen.float_type).removeprefix("torch."))


def has_room_on_gpu(n_bytes: int) -> bool:
    """A server that was started with no share of memory leaves none."""
    gpus = visible_gpus()
    return not gpus or gpus[0].free + torch.cuda.memory_reserved() > n_bytes + WORKING_BYTES / 2


@contextmanager
def explaining_lack_of_memory(name: str) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        # Before torch's allocator is at work, CUDA and cuBLAS report it in their own ways.
        is_said = any(words in str(error) for words in ("out of memory", "ALLOC_FAILED"))
        if not (is_said or isinstance(error, torch.OutOfMemoryError)):
            raise
        raise ModelError(
            f"There is too little memory for {name}. If vLLM shares the GPU, start it with a lower "
            f"--gpu-memory-utilization. Or name a smaller model, or set {DTYPE_VARIABLE}=int8 to "
            "run this one on the CPU."
        ) from error


def _native_dtypes(for_entailment: bool, use_gpu: bool) -> tuple[str, list[str]]:
    """The device, and its dtypes from the fastest."""
    if use_gpu and torch.cuda.is_available():
        native_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
        return "cuda", ["bfloat16" if native_bfloat16 else "float16"]
    if use_gpu and torch.backends.mps.is_available():
        return "mps", ["float16"]
    # Without its instructions, a narrow type is emulated, and slower than float32.
    capabilities = torch.cpu.get_capabilities()
    if capabilities.get("amx_bf16") or capabilities.get("bf16"):
        return "cpu", ["bfloat16"]
    if capabilities.get("avx512_bf16"):
        # Rounding hardly moves a verdict, but one changed token changes all that a model writes.
        return "cpu", ["int8-bfloat16"] * for_entailment + ["bfloat16", "int8"]
    return "cpu", ["int8" if capabilities.get("avx2") else "float32"]
