"""Linear layers in 8-bit integers, for CPUs that have integer instructions but no bfloat16."""

import torch
from scipy.linalg import hadamard

_BLOCK = 64
_ROTATION = torch.tensor(hadamard(_BLOCK), dtype=torch.float32) / _BLOCK**0.5


class Int8Linear(torch.nn.Module):
    """A few channels of a language model are far larger than the rest, and would round the rest
    to zero. Rotating inputs and weights alike spreads them out and leaves the product unchanged.
    Each token has its own scale, so its result does not depend on the batch.
    """

    def __init__(self, layer: torch.nn.Linear) -> None:
        super().__init__()
        integers, scales = _quantize_rows(layer.weight.detach().float())
        self.integers, self.scales = integers.t(), scales.flatten()
        self.offset = None if layer.bias is None else layer.bias.detach().float()

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        integers, scales = _quantize_rows(inputs.reshape(-1, inputs.shape[-1]))
        outputs = torch._int_mm(integers, self.integers).float().mul_(scales).mul_(self.scales)
        if self.offset is not None:
            outputs += self.offset
        return outputs.view(*inputs.shape[:-1], len(self.scales))


def quantize(model: torch.nn.Module) -> None:
    """Swap the model's linear layers for int8 ones, in place; the rest becomes float32."""
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if type(child) is torch.nn.Linear and child.in_features % _BLOCK == 0:
                setattr(parent, name, Int8Linear(child))
    model.float()


def _quantize_rows(rows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    rotated = (rows.reshape(-1, _BLOCK) @ _ROTATION).view(rows.shape)
    scales = rotated.abs().amax(dim=1, keepdim=True).clamp_min_(1e-12) / 127
    return rotated.div_(scales).round_().to(torch.int8), scales
