"""Wraps a user's metric, so that GEPA's reflection hears what a whole evaluation has shown."""

import inspect
from collections.abc import Callable
from typing import Any

import dspy

from featopt.errors import InputError
from featopt.questions.evaluations import score_of

_MOST_ARGUMENTS = 5  # those that GEPA passes


def with_feedback(
    metric: Callable[..., Any], findings: Callable[[Any, Any], list[str]]
) -> Callable[..., Any]:
    count = _count_of_arguments(metric)

    def wrapped(
        gold: Any, pred: Any, trace: Any = None, pred_name: Any = None, pred_trace: Any = None
    ) -> Any:
        if pred_name is None:
            # A prediction is true whatever its score, so bootstrapping would keep every demo.
            return metric(*(gold, pred, trace, None, None)[:count])
        # To a metric of three arguments, a trace means bootstrapping, for which many give a bool.
        given = (trace, pred_name, pred_trace) if count > 3 else (None,)
        verdict = metric(*(gold, pred, *given)[:count])
        score = float(score_of(verdict))
        own = verdict.get("feedback") if hasattr(verdict, "get") else None
        lines = [own or f"This trajectory got a score of {score:g}.", *findings(gold, pred)]
        return dspy.Prediction(score=score, feedback="\n".join(lines))

    return wrapped


def _count_of_arguments(metric: Callable[..., Any]) -> int:
    """Only GEPA's own names count past the third, since others are a metric's settings."""
    if not callable(metric):
        raise InputError(
            f"`metric` must be a function of an example and a prediction, not {metric!r}."
        )
    signature = inspect.signature(metric.forward if isinstance(metric, dspy.Module) else metric)
    own = [x for x in signature.parameters.values() if x.kind <= x.POSITIONAL_OR_KEYWORD]
    is_for_gepa = any(x.default is x.empty or x.name == "pred_name" for x in own[3:])
    has_any = any(x.kind == x.VAR_POSITIONAL for x in signature.parameters.values())
    return 3 if has_any else min(len(own), _MOST_ARGUMENTS if is_for_gepa else 3)
