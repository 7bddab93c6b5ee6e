"""Bends a request to what its provider takes. The reply is still held to the whole schema."""

import math
import re
import weakref
from dataclasses import replace
from typing import Any

import dspy
from dspy.clients.backend_selection import select_backend
from dspy.lm15 import Request

from featopt.engines.connect import engine_of
from featopt.engines.overflow import is_overflow

_MIN_RESPONSE_TOKENS = 16  # that OpenAI's Responses API takes as a cap
_LIMITS = frozenset({"minItems", "maxItems", "minLength", "maxLength", "minimum", "maximum"})
_LONGEST_REPEAT = 128  # in a pattern. On more, xgrammar 0.2.8 fails, and plain vLLM with it
_LONGEST_IN_LLAMA_CPP = 1999  # of a string. On more, some builds silently drop the whole grammar
_REPEAT = re.compile(r"(\[(?:\\.|[^\]\\])+\])\{(\d+),(\d+)\}")

_refused: weakref.WeakKeyDictionary[dspy.BaseLM, frozenset[str]] = weakref.WeakKeyDictionary()
_found_llama_cpp: weakref.WeakSet[dspy.BaseLM] = weakref.WeakSet()


def as_accepted(lm: dspy.BaseLM, request: Request) -> Request:
    config = request.config
    if 0 < (config.max_tokens or 0) < _MIN_RESPONSE_TOKENS and _uses_responses_api(lm):
        config = replace(config, max_tokens=_MIN_RESPONSE_TOKENS)
    if config.response_format:
        engine = engine_of(lm)
        is_llama_cpp = lm in _found_llama_cpp or bool(engine and engine.is_llama_cpp)
        longest = _LONGEST_IN_LLAMA_CPP if is_llama_cpp else math.inf
        form = _portable(config.response_format, _refused.get(lm, frozenset()), longest)
        config = replace(config, response_format=form)
    return request if config is request.config else replace(request, config=config)


def learn_from_refusal(lm: dspy.BaseLM, error: dspy.LMError) -> bool:
    """Anthropic names a limit that it refuses, and refuses them all. llama.cpp, also inside
    LM Studio, says only that a grammar failed where a string may be 2,000 characters long."""
    if "Failed to parse input" in error.message:  # the reply that it wrote with no grammar
        _found_llama_cpp.add(lm)
        return True
    if not isinstance(error, dspy.LMInvalidRequestError) or is_overflow(error.message):
        return False
    if any(limit in error.message for limit in _LIMITS) and "schema" in error.message:
        _refused[lm] = _LIMITS
    elif "parse grammar" in error.message:
        _refused.setdefault(lm, frozenset({"maxLength"}))
    return lm in _refused


def _uses_responses_api(lm: dspy.BaseLM) -> bool:
    return isinstance(lm.engine, str) and select_backend(lm).model_type == "responses"


def _portable(schema: Any, limits: frozenset[str], longest: float) -> Any:
    """Long repeats are split. These limits move into descriptions, where a model may heed them."""
    if isinstance(schema, list):
        return [_portable(each, limits, longest) for each in schema]
    if not isinstance(schema, dict):
        return schema
    # A feature may be named "maximum" too, but its value is a schema.
    moved = {x: y for x, y in schema.items() if x in limits and isinstance(y, int | float)}
    kept = {x: _portable(y, limits, longest) for x, y in schema.items() if x not in moved}
    if isinstance(kept.get("maxLength"), int):
        kept["maxLength"] = min(kept["maxLength"], longest)
    if isinstance(pattern := kept.get("pattern"), str):
        kept["pattern"] = _REPEAT.sub(lambda x: _repeat(x[1], int(x[2]), int(x[3])), pattern)
    if moved:
        words = [kept.get("description"), *(f"{name}: {value}" for name, value in moved.items())]
        kept["description"] = "; ".join(filter(None, words))
    return kept


def _repeat(atom: str, least: int, most: int) -> str:
    """A text matches in one way only, so that a grammar engine has no guesses to keep."""
    if most <= _LONGEST_REPEAT or least >= _LONGEST_REPEAT:
        return f"{atom}{{{least},{most}}}"
    rest = _repeat(atom, 1, most - _LONGEST_REPEAT)
    return f"({atom}{{{least},{_LONGEST_REPEAT}}}|{atom}{{{_LONGEST_REPEAT}}}{rest})"
