"""NVIDIA cards and their free memory. Asking torch would itself take some of it."""

import csv
import os
import subprocess
from contextlib import suppress
from typing import NamedTuple

from featopt.errors import ModelError

GIB = 2**30
WORKING_BYTES = 2 * GIB  # that a process needs beside its weights: CUDA's context, and batches

_SERVER_OVERHEAD = GIB  # vLLM measures what is free only once it has a context
_MIN_FOR_A_SERVER = 2 * GIB
_MAX_SHARE = 0.92
_FIELDS = "index,uuid,name,driver_version,memory.total,memory.free"


class GPU(NamedTuple):
    name: str
    driver: str
    total: int
    free: int


def visible_gpus() -> list[GPU]:
    """In CUDA's order. None without a driver, or for slices of a card, whose memory is not told."""
    query = ["nvidia-smi", f"--query-gpu={_FIELDS}", "--format=csv,noheader,nounits"]
    cards = []
    with suppress(OSError, subprocess.SubprocessError, ValueError):
        listed = subprocess.run(query, capture_output=True, text=True, timeout=30, check=True)
        rows = csv.reader(listed.stdout.splitlines(), skipinitialspace=True)
        cards = [
            (index, uuid, GPU(name, driver, int(total) * 2**20, int(free) * 2**20))
            for index, uuid, name, driver, total, free in rows
        ]
    if (wanted := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return [gpu for _, _, gpu in cards]
    return [
        gpu
        for each in map(str.strip, wanted.split(","))
        for index, uuid, gpu in cards
        if each == index or (each and uuid.startswith(each))
    ]


def memory_share(gpus: list[GPU], reserved: int, n_servers: int) -> float:
    """vLLM's `gpu_memory_utilization` for one of `n_servers` that have yet to start on these cards.
    `reserved` bytes of the first stay free for this process."""
    shares = []
    for place, gpu in enumerate(gpus):
        room = (gpu.free - (0 if place else reserved)) / n_servers - _SERVER_OVERHEAD
        if room < _MIN_FOR_A_SERVER:
            raise ModelError(
                f"The {gpu.name} has {gpu.free / GIB:.1f} GiB free, which is too little for vLLM "
                f"and for {reserved / GIB:.1f} GiB of other models. Stop what holds it, choose "
                "another with CUDA_VISIBLE_DEVICES, or set gpu_memory_utilization yourself."
            )
        shares.append(room / gpu.total)
    return int(100 * min(*shares, _MAX_SHARE)) / 100
