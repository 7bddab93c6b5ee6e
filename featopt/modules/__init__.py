"""The DSPy modules. Each works on its own, with the LM that DSPy has configured."""

from featopt.evaluation.importance import Importance
from featopt.modules.extractor import Extractor
from featopt.modules.interpretability import InterpretabilityScorer
from featopt.modules.performance import PerformanceFeedback
from featopt.modules.proposer import FeatureProposer
from featopt.modules.reflection import ReflectiveProposer

__all__ = [
    "Extractor",
    "FeatureProposer",
    "Importance",
    "InterpretabilityScorer",
    "PerformanceFeedback",
    "ReflectiveProposer",
]
