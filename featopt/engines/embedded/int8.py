"""Linear layers in 8-bit integers, for x86 CPUs."""

import warnings
from functools import cache

import torch
from scipy.linalg import hadamard

_BLOCK = 64
_ROTATION = torch.tensor(hadamard(_BLOCK), dtype=torch.float32) / _BLOCK**0.5
_ZERO = 128  # oneDNN's fast kernels take unsigned inputs
_MIDDLE = torch.tensor(_ZERO + 0.5)  # the cast rounds down
# By the type of the activations. Without VNNI, which every CPU with bfloat16 has, products are
# added in pairs in 16 bits, and the full range of weights would overflow.
_WEIGHT_STEPS = {torch.float32: 100, torch.bfloat16: 127}
_INPUT_STEPS = {torch.float32: 127, torch.bfloat16: 126}  # a rounded scale may overshoot
_MAX_ERROR = 0.05


class Int8Linear(torch.nn.Module):
    """A few channels of a language model are far larger than the rest, and would round the rest
    to zero. Rotating inputs and weights alike spreads them out and leaves the product unchanged.
    Each token has its own scale, so its result does not depend on the batch.
    """

    def __init__(self, layer: torch.nn.Linear, float_type: torch.dtype = torch.float32) -> None:
        super().__init__()
        self._type, self._rotation = float_type, _ROTATION.to(float_type)
        weights, scales = _rotated(
            layer.weight.detach().float(), _ROTATION, _WEIGHT_STEPS[float_type]
        )
        self.scales, self.zeros = scales.flatten(), torch.zeros(len(scales), dtype=torch.long)
        self.packed = self.pack(weights.mul_(1 / scales).round_().to(torch.int8))
        self.offset = None if layer.bias is None else layer.bias.detach().to(float_type)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        rows = inputs.reshape(-1, inputs.shape[-1])
        rows, scales = _rotated(rows, self._rotation, _INPUT_STEPS[self._type])
        outputs = self.multiply(rows, scales)
        if self.offset is None:
            outputs *= scales
        else:
            torch.addcmul(self.offset, outputs, scales, out=outputs)
        return outputs.view(*inputs.shape[:-1], len(self.scales))

    def pack(self, steps: torch.Tensor) -> object:
        return torch.ops.onednn.qlinear_prepack(steps, None)

    def multiply(self, rows: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
        """Each row in whole steps of its scale. It overwrites `rows`."""
        if self._type == torch.float32:
            steps = torch.addcmul(_MIDDLE, rows, 1 / scales, out=rows).to(torch.uint8)
        else:  # bfloat16 has no halves near the middle, so it is added afterwards
            steps = rows.div_(scales).round_().to(torch.int8).view(torch.uint8).bitwise_xor_(_ZERO)
        return torch.ops.onednn.qlinear_pointwise(
            steps, 1.0, _ZERO, self.packed, self.scales, self.zeros,
            None, 1.0, 0, self._type, "none", [], "",
        )  # fmt: skip


class FbgemmLinear(Int8Linear):
    """The same product, for a CPU without VNNI. There oneDNN packs the weights again in every
    call, which is most of the time that a model takes to write a token."""

    def pack(self, steps: torch.Tensor) -> object:
        with warnings.catch_warnings(action="ignore"):  # quantized tensors are deprecated
            weights = torch._make_per_channel_quantized_tensor(
                steps, self.scales.double(), self.zeros, 0
            )
        return torch.ops.quantized.linear_prepack(weights, None)

    def multiply(self, rows: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
        product = torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32
        return product(rows.mul_(1 / scales), 1.0, _ZERO, self.packed)


def quantize(model: torch.nn.Module, float_type: torch.dtype) -> None:
    """Swap the model's linear layers for int8 ones, in place; the rest becomes `float_type`."""
    kind = fastest_layer(float_type)
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if type(child) is torch.nn.Linear and child.in_features % _BLOCK == 0:
                setattr(parent, name, kind(child, float_type))
    model.to(float_type)


def fastest_layer(float_type: torch.dtype) -> type[Int8Linear]:
    capabilities = torch.cpu.get_capabilities()
    has_vnni = capabilities.get("avx_vnni") or capabilities.get("avx512_vnni")
    return Int8Linear if has_vnni or _fault(FbgemmLinear, float_type) else FbgemmLinear


@cache
def passes_self_check(float_type: torch.dtype) -> bool:
    if fault := _fault(fastest_layer(float_type), float_type):
        warnings.warn(
            f"int8 does not work with torch {torch.__version__} here ({fault}), so models run in "
            "floats, which is slower.",
            stacklevel=1,
        )
    return not fault


def _fault(kind: type[Int8Linear], float_type: torch.dtype) -> str | None:
    """The kernels are private to torch, so any release may move or change them."""
    with torch.random.fork_rng([]), torch.no_grad():
        torch.default_generator.manual_seed(0)
        layer, inputs = torch.nn.Linear(2 * _BLOCK, _BLOCK), torch.randn(16, 2 * _BLOCK)
        try:
            error = kind(layer, float_type)(inputs.to(float_type)) - layer(inputs)
        except Exception as failure:
            return repr(failure)
        return None if error.norm() < _MAX_ERROR * layer(inputs).norm() else "wrong results"


def _rotated(
    rows: torch.Tensor, rotation: torch.Tensor, steps: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """Each row rotated, and the scale by which it lies within ±steps."""
    rotated = (rows.reshape(-1, _BLOCK) @ rotation).view(rows.shape)
    # Positive floats rank as their bits do, and the maximum of integers is far the faster.
    bits = rotated.abs().view(torch.int16 if rotated.itemsize == 2 else torch.int32)
    largest = bits.amax(dim=1, keepdim=True).view(rotated.dtype)
    return rotated, largest.clamp_min_(1e-12) / steps
