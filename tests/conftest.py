import os
import signal

# Set before the libraries that read them are imported.
os.environ["TQDM_DISABLE"] = "1"
os.environ["FEATOPT_EMBEDDER"] = os.environ["FEATOPT_LEAK_JUDGE"] = "none"
os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "true"

import hypothesis
import pytest
from stub_server import StubServer

hypothesis.settings.register_profile(
    "seeded", derandomize=True, max_examples=40, deadline=None, database=None
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def cache_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("FEATOPT_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def server():
    with StubServer() as stub:
        yield stub


@pytest.fixture(autouse=True, scope="session")
def ctrl_c_is_heard():
    """A shell starts background jobs with SIGINT ignored, and their children inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
