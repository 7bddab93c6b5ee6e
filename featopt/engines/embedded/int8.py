"""Linear layers in 8-bit integers, for x86 CPUs without bfloat16 instructions."""

import torch
from scipy.linalg import hadamard

_BLOCK = 64
_ROTATION = torch.tensor(hadamard(_BLOCK), dtype=torch.float32) / _BLOCK**0.5
_ZERO = 128  # oneDNN's fast kernels take unsigned inputs
# Without VNNI, products are added in pairs in 16 bits, which the full range would overflow.
_WEIGHT_STEPS = 100
_INPUT_STEPS = 127


class Int8Linear(torch.nn.Module):
    """A few channels of a language model are far larger than the rest, and would round the rest
    to zero. Rotating inputs and weights alike spreads them out and leaves the product unchanged.
    Each token has its own scale, so its result does not depend on the batch.
    """

    def __init__(self, layer: torch.nn.Linear) -> None:
        super().__init__()
        steps, scales = _in_steps(layer.weight.detach().float(), _WEIGHT_STEPS, 0)
        self.packed = torch.ops.onednn.qlinear_prepack(steps.round_().to(torch.int8), None)
        self.scales, self.zeros = scales.flatten(), torch.zeros(len(scales), dtype=torch.long)
        self.offset = None if layer.bias is None else layer.bias.detach().float()

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        steps, scales = _in_steps(inputs.reshape(-1, inputs.shape[-1]), _INPUT_STEPS, _ZERO + 0.5)
        outputs = self.multiply(steps.to(torch.uint8))
        if self.offset is None:
            outputs *= scales
        else:
            torch.addcmul(self.offset, outputs, scales, out=outputs)
        return outputs.view(*inputs.shape[:-1], len(self.scales))

    def multiply(self, steps: torch.Tensor) -> torch.Tensor:
        return torch.ops.onednn.qlinear_pointwise(
            steps, 1.0, _ZERO, self.packed, self.scales, self.zeros,
            None, 1.0, 0, torch.float32, "none", [], "",
        )  # fmt: skip


def quantize(model: torch.nn.Module) -> None:
    """Swap the model's linear layers for int8 ones, in place; the rest becomes float32."""
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if type(child) is torch.nn.Linear and child.in_features % _BLOCK == 0:
                setattr(parent, name, Int8Linear(child))
    model.float()


def _in_steps(rows: torch.Tensor, steps: int, middle: float) -> tuple[torch.Tensor, torch.Tensor]:
    """Each row, rotated and scaled to lie within ±steps of the middle, and its scale."""
    rotated = (rows.reshape(-1, _BLOCK) @ _ROTATION).view(rows.shape)
    largest = torch.maximum(rotated.amax(dim=1, keepdim=True), -rotated.amin(dim=1, keepdim=True))
    scales = largest.clamp_min_(1e-12) / steps
    return torch.addcmul(torch.tensor(float(middle)), rotated, 1 / scales, out=rotated), scales
