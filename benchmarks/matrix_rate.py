"""This machine's rate of matrix multiplication, and how much of it a model in this process does."""

import time

import torch

from featopt.engines.embedded.checkpoint import Checkpoint
from featopt.engines.embedded.hardware import detect_hardware
from featopt.engines.embedded.int8 import Int8Linear

SIDE, REPEATS = 2048, 30


def matrix_rate(dtype):
    """Operations a second, as the median for two square matrices that are already in that type."""
    hardware = detect_hardware(dtype)
    layer = torch.nn.Linear(SIDE, SIDE, bias=False).requires_grad_(False)
    if hardware.is_int8:
        multiply = Int8Linear(layer, hardware.float_type).multiply
        inputs = torch.randint(255, (SIDE, SIDE), dtype=torch.uint8)
    else:
        multiply = layer.to(hardware.device, hardware.float_type)
        inputs = torch.randn(SIDE, SIDE).to(hardware.device, hardware.float_type)
    seconds = []
    for _ in range(REPEATS):
        started = time.perf_counter()
        multiply(inputs)[0, 0].item()  # waits for a GPU
        seconds.append(time.perf_counter() - started)
    return 2 * SIDE**3 / sorted(seconds)[REPEATS // 2]


class MatrixWork:
    """Counts what the linear layers of the models that load from now on compute for real tokens.

    Padding, attention and everything else count as time, and not as work.
    """

    def __init__(self):
        self.clear()
        load = Checkpoint.load

        def watched_load(*arguments):
            started = time.perf_counter()
            model = load(*arguments)
            self.loading_seconds += time.perf_counter() - started
            return self._watched(model)

        Checkpoint.load = watched_load

    def clear(self):
        self.operations = self.tokens = self.seconds = self.loading_seconds = 0

    def _watched(self, model):
        model.register_forward_pre_hook(self._start, with_kwargs=True)
        model.register_forward_hook(self._end)
        for layer in model.modules():
            if isinstance(layer, torch.nn.Linear | Int8Linear):
                layer.register_forward_hook(self._count)
        return model

    def _start(self, model, args, kwargs):
        mask, self._shape = kwargs.get("attention_mask"), kwargs["input_ids"].shape
        is_padded = mask is not None and mask.ndim == 2
        self._real = int(mask.sum()) if is_padded else self._shape.numel()
        self.tokens += self._real
        self._started = time.perf_counter()

    def _end(self, model, args, output):
        output[0].flatten()[0].item()  # waits for a GPU
        self.seconds += time.perf_counter() - self._started

    def _count(self, layer, args, output):
        rows = output.shape[:-1]
        real = self._real if rows == self._shape else rows.numel()
        # Stock DeBERTa also projects its table of positions, which is no work on a token.
        is_tokens = rows[0] == self._shape[0]
        self.operations += 2 * real * args[0].shape[-1] * output.shape[-1] * is_tokens
