"""Other libraries as methods. Each finds its statements in a Python environment of its own; the
reader and the linear model are then featopt's, so that only the discovery differs."""

import json
import math
import os
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Literal
from urllib.parse import urlsplit

import dspy

from featopt.data.splits import RowPlan, Splits
from featopt.engines.connect import engine_of
from featopt.engines.helper_models import DEFAULT_ENCODER
from featopt.engines.replies import API_KEY_VARIABLE
from featopt.engines.server import ServerEngine
from featopt.engines.vllm import VLLM
from featopt.errors import InputError, ModelError
from featopt.features.naming import as_features
from featopt.runtime import progress
from featopt.runtime.budget import Stop, current_meter
from featopt.runtime.cost import Workload
from featopt.search.base import Discovery, Method, Problem, by_effort

PYTHON_VARIABLE = "FEATOPT_PEERS_PYTHON"

_SCRIPT = Path(__file__).with_name("peer_script.py")
_LOG_LINES_SHOWN = 5


class Peer(Method, frozen=True):
    roles: ClassVar[tuple[str, ...]] = ("proposer",)
    # The pooled method's own figures, but for the select rows, which a peer does not use.
    efforts: ClassVar[Mapping[str, Mapping[str, Any]]] = by_effort(
        ("quick", "standard", "thorough", "paper"),
        n_features=(10, 10, 10, 10),
        select_rows=(10, 10, 10, 10),
        fit_rows=(512, 2000, 4000, 4000),
        holdout_rows=(150, 1000, 4000, 4000),
        reasoning_chars=(160, 2000, 2000, 2000),
        windows=(1, 8, 16, 16),
    )

    reading: Literal["probabilities"] = "probabilities"
    options: Mapping[str, Any] = {}  # the library's own

    def row_plan(self, n_strata: int) -> RowPlan:
        return RowPlan(10**9, self.select_rows, self.fit_rows, self.holdout_rows, select_first=True)

    def workload(self, splits: Splits, n_labels: int) -> Workload:
        return Workload(
            self.n_features * len(splits.fit), self.n_features, self.n_features, 900, 30
        )

    def check_can_run(self, lm: dspy.BaseLM) -> None:
        if not isinstance(engine_of(lm), VLLM | ServerEngine):
            raise InputError(f"{self.name} needs a server: one URL, or vllm:MODEL.")
        if subprocess.run([_python(), "-P", _SCRIPT, self.name], capture_output=True).returncode:
            raise InputError(f"The Python in {PYTHON_VARIABLE} lacks {self.name}.")

    def search(self, problem: Problem) -> Discovery:
        progress.show_activity(f"running {self.name}")
        engine = engine_of(problem.lms["proposer"])
        assert isinstance(engine, VLLM | ServerEngine)
        parts = (problem.propose, problem.select)
        wordings = problem.spec.label_wordings
        job = {
            "model": engine.name,
            "task": problem.task,
            "texts": [text for part in parts for text in part.texts],
            "targets": [target for part in parts for target in part.targets.tolist()],
            "classes": [
                (words or [str(label)])[0]
                for label, words in zip(problem.select.target.classes, wordings, strict=False)
            ],
            "n_features": self.n_features,
            "encoder": DEFAULT_ENCODER,
            "seed": problem.seed,
            "options": dict(self.options),
        }
        found = self._run(job, engine.url)
        current_meter().add_tokens(found["tokens"])
        problem.notes.append(f"The statements are from {self.name} {found['version']}.")
        if not (statements := found["statements"][: self.n_features]):
            raise ModelError(f"{self.name} found no feature.")
        return Discovery(features=as_features(statements, ()), trials=[], rejected=[])

    def _run(self, job: dict[str, Any], url: str) -> dict[str, Any]:
        key = os.environ.get(API_KEY_VARIABLE) or "none"
        # Left to themselves, both libraries would send the texts to OpenAI, or through a proxy.
        environment = os.environ | {
            "OPENAI_BASE_URL": url,
            "OPENAI_API_KEY": key,
            "OPENAI_KEY_SAE": key,
            "no_proxy": f"{urlsplit(url).hostname},{os.environ.get('no_proxy', '')}",
        }
        seconds = current_meter().seconds_left
        with tempfile.TemporaryDirectory() as folder:
            try:
                ended = subprocess.run(
                    [_python(), "-P", _SCRIPT, self.name, answer := Path(folder, "found.json")],
                    input=json.dumps(job).encode(),
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    env=environment,
                    cwd=folder,
                    timeout=None if math.isinf(seconds) else seconds,
                )
            except subprocess.TimeoutExpired:
                raise Stop("seconds") from None
            if ended.returncode:
                log = ended.stdout.decode(errors="replace").splitlines()[-_LOG_LINES_SHOWN:]
                said = "\n".join(log)
                raise ModelError(
                    f"{self.name} failed:\n{said if key == 'none' else said.replace(key, '[key]')}"
                )
            return json.loads(answer.read_bytes())


class HypotheSAEs(Peer, frozen=True):
    name: ClassVar[str] = "hypothesaes"


class SemAxis(Peer, frozen=True):
    name: ClassVar[str] = "semaxis"


def _python() -> Path:
    named = os.environ.get(PYTHON_VARIABLE, "")
    if not (found := named and shutil.which(Path(named).expanduser())):
        raise InputError(f"Name the Python that has the peer libraries in {PYTHON_VARIABLE}.")
    return Path(found).absolute()
