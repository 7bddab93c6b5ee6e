"""Keeps torch from choosing cuDNN's attention, as it does on an H100.

cuDNN compiles a plan for each new shape, which takes many times as long as a pass, and here nearly
every pass has a new shape.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

# The switch is the whole process's, so only the last thread to leave may put it back.
_lock = threading.Lock()
_earlier_settings: list[bool] = []


@contextmanager
def without_cudnn_attention() -> Iterator[None]:
    with _lock:
        _earlier_settings.append(torch.backends.cuda.cudnn_sdp_enabled())
        torch.backends.cuda.enable_cudnn_sdp(False)
    try:
        yield
    finally:
        with _lock:
            torch.backends.cuda.enable_cudnn_sdp(_earlier_settings.pop())
