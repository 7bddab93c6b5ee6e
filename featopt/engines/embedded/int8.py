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
        steps = weights.mul_(1 / scales).round_().to(torch.int8)
        self.packed = torch.ops.onednn.qlinear_prepack(steps, None)
        self.scales, self.zeros = scales.flatten(), torch.zeros(len(scales), dtype=torch.long)
        self.offset = None if layer.bias is None else layer.bias.detach().to(float_type)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        rows = inputs.reshape(-1, inputs.shape[-1])
        rows, scales = _rotated(rows, self._rotation, _INPUT_STEPS[self._type])
        if self._type == torch.float32:
            steps = torch.addcmul(_MIDDLE, rows, 1 / scales, out=rows).to(torch.uint8)
        else:  # bfloat16 has no halves near the middle, so it is added afterwards
            steps = rows.div_(scales).round_().to(torch.int8).view(torch.uint8).bitwise_xor_(_ZERO)
        outputs = self.multiply(steps)
        if self.offset is None:
            outputs *= scales
        else:
            torch.addcmul(self.offset, outputs, scales, out=outputs)
        return outputs.view(*inputs.shape[:-1], len(self.scales))

    def multiply(self, steps: torch.Tensor) -> torch.Tensor:
        return torch.ops.onednn.qlinear_pointwise(
            steps, 1.0, _ZERO, self.packed, self.scales, self.zeros,
            None, 1.0, 0, self._type, "none", [], "",
        )  # fmt: skip


def quantize(model: torch.nn.Module, float_type: torch.dtype) -> None:
    """Swap the model's linear layers for int8 ones, in place; the rest becomes `float_type`."""
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if type(child) is torch.nn.Linear and child.in_features % _BLOCK == 0:
                setattr(parent, name, Int8Linear(child, float_type))
    model.to(float_type)


@cache
def passes_self_check(float_type: torch.dtype) -> bool:
    """The kernels are private to torch, so any release may move or change them."""
    with torch.random.fork_rng([]), torch.no_grad():
        torch.default_generator.manual_seed(0)
        layer, inputs = torch.nn.Linear(2 * _BLOCK, _BLOCK), torch.randn(16, 2 * _BLOCK)
        try:
            found = Int8Linear(layer, float_type)(inputs.to(float_type))
            if (found - layer(inputs)).norm() < _MAX_ERROR * layer(inputs).norm():
                return True
            problem = "wrong results"
        except Exception as error:
            problem = repr(error)
    warnings.warn(
        f"int8 does not work with torch {torch.__version__} here ({problem}), so models run in "
        "floats, which is slower.",
        stacklevel=1,
    )
    return False


def _rotated(
    rows: torch.Tensor, rotation: torch.Tensor, steps: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """Each row rotated, and the scale by which it lies within ±steps."""
    rotated = (rows.reshape(-1, _BLOCK) @ rotation).view(rows.shape)
    # Positive floats rank as their bits do, and the maximum of integers is far the faster.
    bits = rotated.abs().view(torch.int16 if rotated.itemsize == 2 else torch.int32)
    largest = bits.amax(dim=1, keepdim=True).view(rotated.dtype)
    return rotated, largest.clamp_min_(1e-12) / steps
