"""Which device and number format a model runs in."""

import os
from dataclasses import dataclass

import torch

from featopt.errors import InputError

DTYPE_VARIABLE = "FEATOPT_DTYPE"
_DTYPES = ("int8", "bfloat16", "float16", "float32")


@dataclass(frozen=True)
class Hardware:
    device: str
    dtype: str

    @property
    def float_type(self) -> torch.dtype:
        """The type of the activations, which stay in float32 between int8 layers."""
        return torch.float32 if self.dtype == "int8" else getattr(torch, self.dtype)


def detect_hardware(dtype: str | None = None) -> Hardware:
    """The best device here, in its fastest dtype unless `dtype` or $FEATOPT_DTYPE names another."""
    fastest = _fastest()
    dtype = dtype or os.environ.get(DTYPE_VARIABLE, "").lower() or fastest.dtype
    if dtype not in _DTYPES:
        raise InputError(f"{DTYPE_VARIABLE} must be one of {', '.join(_DTYPES)}, not {dtype!r}.")
    return Hardware("cpu" if dtype == "int8" else fastest.device, dtype)


def _fastest() -> Hardware:
    if torch.cuda.is_available():
        native_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
        return Hardware("cuda", "bfloat16" if native_bfloat16 else "float16")
    if torch.backends.mps.is_available():
        return Hardware("mps", "float16")
    # Without its instructions, a narrow type is emulated, and slower than float32.
    capabilities = torch.cpu.get_capabilities()
    if any(capabilities.get(name) for name in ("amx_bf16", "avx512_bf16", "bf16")):
        return Hardware("cpu", "bfloat16")
    if capabilities.get("avx2"):
        return Hardware("cpu", "int8")
    return Hardware("cpu", "float32")
