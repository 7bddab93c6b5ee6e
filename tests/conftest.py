import json
import os
import signal
import sys
import tempfile
from pathlib import Path

# Set before the libraries that read them are imported.
os.environ["TQDM_DISABLE"] = "1"
os.environ["FEATOPT_EMBEDDER"] = os.environ["FEATOPT_LEAK_JUDGE"] = "none"
os.environ["FEATOPT_PATIENCE"] = "120"  # a stub that crashes must fail its test, and not hang it
os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "true"
os.environ["FEATOPT_CONFIG_DIR"] = tempfile.mkdtemp()  # for fixtures that outlive a test

import hypothesis
import pytest
import shortcuts
from stub_server import StubServer

TESTS = Path(__file__).parent

hypothesis.settings.register_profile(
    "seeded", derandomize=True, max_examples=40, deadline=None, database=None
)
hypothesis.settings.load_profile("seeded")
shortcuts.take()


@pytest.fixture(autouse=True)
def cache_folder(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("FEATOPT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("FEATOPT_CONFIG_DIR", str(tmp_path_factory.mktemp("config")))
    return tmp_path / "cache"


@pytest.fixture
def server():
    with StubServer() as stub:
        yield stub


@pytest.fixture(autouse=True, scope="session")
def ctrl_c_is_heard():
    """A shell starts background jobs with SIGINT ignored, and their children inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def starts(tmp_path, monkeypatch):
    """Swaps vLLM for a stand-in, and returns a function that lists its starts."""
    record = tmp_path / "starts.jsonl"
    record.touch()
    monkeypatch.setenv("VLLM_FAKE_STARTS", str(record))  # so no two tests share a server
    monkeypatch.setenv("FEATOPT_VLLM_PYTHON", sys.executable)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(TESTS / "fake_vllm"), str(TESTS)]))
    return lambda: [json.loads(line) for line in record.read_text().splitlines()]


@pytest.fixture
def gpus(tmp_path, monkeypatch):
    """A function that puts a stand-in for nvidia-smi on the path, from (total, free) MiB."""

    def install(*cards, driver="580.95.05"):
        lines = [f"{at}, GPU-{at}abc, A100, {driver}, {x}, {y}" for at, (x, y) in enumerate(cards)]
        (program := tmp_path / "nvidia-smi").write_text(
            "\n".join(["#!/bin/sh", "cat <<.", *lines, "."])
        )
        program.chmod(0o700)

    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return install
