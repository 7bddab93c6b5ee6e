"""Discover interpretable features in labelled text."""

import sys
import warnings
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any

from featopt.runtime.pickle_aliases import MovedModules

if TYPE_CHECKING:
    from featopt.api import estimate, measure, optimize
    from featopt.engines.connect import connect
    from featopt.engines.vllm import VLLM
    from featopt.errors import FeatoptError
    from featopt.features.feature import Feature
    from featopt.integrations.estimator import FeatureDiscoverer
    from featopt.integrations.extractor import FeatureExtractor
    from featopt.integrations.optimizer import DatasetOptimizer
    from featopt.questions.comparison import Comparison, compare
    from featopt.questions.diagnose import diagnose
    from featopt.questions.diagnosis import Diagnosis
    from featopt.result import Result, load
    from featopt.runtime.budget import Budget
    from featopt.search.apo import APO
    from featopt.search.autoqual.method import AutoQual
    from featopt.search.pooled.method import Pooled
    from featopt.store.memory import Memory

__all__ = [
    "APO",
    "VLLM",
    "AutoQual",
    "Budget",
    "Comparison",
    "DatasetOptimizer",
    "Diagnosis",
    "FeatoptError",
    "Feature",
    "FeatureDiscoverer",
    "FeatureExtractor",
    "Memory",
    "Pooled",
    "Result",
    "compare",
    "connect",
    "diagnose",
    "estimate",
    "load",
    "measure",
    "optimize",
]

sys.meta_path.append(MovedModules())

# Imported on first use, so that `import featopt` and `featopt --help` are instant.
_HOMES = {
    "APO": "search.apo",
    "VLLM": "engines.vllm",
    "AutoQual": "search.autoqual.method",
    "Budget": "runtime.budget",
    "Comparison": "questions.comparison",
    "DatasetOptimizer": "integrations.optimizer",
    "Diagnosis": "questions.diagnosis",
    "FeatoptError": "errors",
    "Feature": "features.feature",
    "FeatureDiscoverer": "integrations.estimator",
    "FeatureExtractor": "integrations.extractor",
    "Memory": "store.memory",
    "Pooled": "search.pooled.method",
    "Result": "result",
    "compare": "questions.comparison",
    "connect": "engines.connect",
    "diagnose": "questions.diagnose",
    "estimate": "api",
    "load": "result",
    "measure": "api",
    "optimize": "api",
}


def __getattr__(name: str) -> Any:
    if name in (*_HOMES, "modules"):
        # DSPy and Optuna import this, which in a notebook without widgets prints a warning.
        with warnings.catch_warnings(action="ignore"), suppress(ImportError):
            import_module("tqdm.auto")
    if name == "modules":
        return import_module("featopt.modules")
    if name not in _HOMES:
        raise AttributeError(f"module 'featopt' has no attribute {name!r}")
    return getattr(import_module(f"featopt.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "modules"]
