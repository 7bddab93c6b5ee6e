"""The hardware and the versions that a cell ran on."""

import os
import platform
import subprocess
from contextlib import suppress
from functools import cache
from hashlib import sha256
from importlib import metadata, resources
from pathlib import Path
from typing import Any

import dspy
import httpx

from featopt.engines.base import has_local_extra
from featopt.engines.connect import engine_of
from featopt.engines.gpu_memory import visible_gpus
from featopt.engines.server import ServerEngine
from featopt.engines.vllm import VLLM

_PACKAGES = ("featopt", "dspy", "optuna", "scikit-learn", "torch", "transformers")
_SOURCE = Path(__file__).parents[1]


def hardware() -> dict[str, Any]:
    """Of this machine, which need not be that of a server named by its URL."""
    found: dict[str, Any] = {"cpu": platform.machine(), "cores": os.cpu_count()}
    if has_local_extra():
        import torch

        found["cpu"] = torch.cpu.get_capabilities().get("cpu_name") or found["cpu"]
    return found | {"gpus": [gpu.name for gpu in visible_gpus()]}


def versions(lm: dspy.BaseLM | None) -> dict[str, str]:
    found = {"python": platform.python_version(), **_commit()}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    if lm and isinstance(server := engine_of(lm), VLLM | ServerEngine):
        with suppress(httpx.HTTPError, ValueError, KeyError, TypeError):  # only vLLM says
            address = f"{server.url.removesuffix('/v1')}/version"
            found["vllm"] = str(httpx.get(address, trust_env=False).json()["version"])
    return found


@cache
def code_hash() -> str:
    """Of featopt's code and prompts, committed or not."""
    prompts = Path(str(resources.files("featopt.signatures")))
    paths = [*sorted(_SOURCE.rglob("*.py")), *sorted(prompts.glob("*.[jt]*"))]
    return sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:16]


@cache
def _commit() -> dict[str, str]:
    if (_SOURCE.parent / ".git").exists():
        command = ["git", "-C", str(_SOURCE), "describe", "--always", "--dirty", "--exclude=*"]
        with suppress(OSError, subprocess.CalledProcessError):
            found = subprocess.run(command, capture_output=True, text=True, check=True)
            return {"commit": found.stdout.strip()}
    return {}
