"""The hardware and the versions that a cell ran on."""

import os
import platform
from contextlib import suppress
from importlib import metadata
from typing import Any

import dspy
import httpx

from featopt.engines.base import has_local_extra
from featopt.engines.connect import engine_of
from featopt.engines.gpu_memory import visible_gpus
from featopt.engines.server import ServerEngine
from featopt.engines.vllm import VLLM

_PACKAGES = ("featopt", "dspy", "optuna", "scikit-learn", "torch", "transformers")


def hardware() -> dict[str, Any]:
    """Of this machine, which need not be that of a server named by its URL."""
    found: dict[str, Any] = {"cpu": platform.machine(), "cores": os.cpu_count()}
    if has_local_extra():
        import torch

        found["cpu"] = torch.cpu.get_capabilities().get("cpu_name") or found["cpu"]
    return found | {"gpus": [gpu.name for gpu in visible_gpus()]}


def versions(lm: dspy.BaseLM | None) -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    if lm and isinstance(server := engine_of(lm), VLLM | ServerEngine):
        with suppress(httpx.HTTPError, ValueError, KeyError, TypeError):  # only vLLM says
            address = f"{server.url.removesuffix('/v1')}/version"
            found["vllm"] = str(httpx.get(address, trust_env=False).json()["version"])
    return found
