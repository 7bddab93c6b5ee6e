"""Runs a feature's code in Monty, a separate interpreter with no files, network or environment."""

import ast
import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from pydantic_monty import Monty, MontyError, OSPolicy, ResourceLimits

from featopt.features.built_in import own_function

MODULES = ("collections", "math", "re", "statistics", "unicodedata")

_SECONDS_PER_TEXT = 2.0
_LIMITS = ResourceLimits(max_feed_duration_secs=_SECONDS_PER_TEXT, max_memory=128 * 2**20)
# A value may depend on nothing but its text.
_POLICY = OSPolicy(datetime=datetime(2000, 1, 1), sleep="zero", random_start={"seed": 0})
_MAX_TIMEOUTS = 3
_LARGEST = 1e15
_LONGEST_ERROR = 200


@dataclass(frozen=True)
class Measurement:
    value: float = math.nan
    error: str = ""


def measure(code: str, texts: Sequence[str], on_trial: bool = False) -> list[Measurement]:
    """What the code's `measure(text)` gives for each text. No failure of the code is raised.

    `on_trial`, the list ends after a few time-outs: an endless loop costs its limit for each text.
    """
    if own := own_function(code):
        return [Measurement(float(own(text))) for text in texts]
    if fault := code_fault(code):
        return [Measurement(error=fault)] * len(texts)
    program = f"import math\nimport re\n{code}\nfloat(measure(_text))"
    found: list[Measurement] = []
    timeouts = 0
    with Monty(max_processes=1) as pool:
        for text in texts:
            found.append(_run(pool, program, text))
            timeouts += found[-1].error.startswith("TimeoutError")
            if on_trial and timeouts == _MAX_TIMEOUTS:
                break
    return found


def code_fault(code: str) -> str | None:
    """What is wrong before it runs. This is for clear messages: the sandbox is the guard."""
    try:
        nodes = list(ast.walk(ast.parse(code)))
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        return f"SyntaxError: {error}"
    imported = [each.name for node in nodes if isinstance(node, ast.Import) for each in node.names]
    imported += [node.module or "." for node in nodes if isinstance(node, ast.ImportFrom)]
    if banned := [name for name in imported if name not in MODULES]:
        return f"ImportError: {banned[0]} is not available, only {', '.join(MODULES)}"
    if not any(isinstance(node, ast.FunctionDef) and node.name == "measure" for node in nodes):
        return "NameError: the code must define measure(text)"
    return None


def _run(pool: Monty, program: str, text: str) -> Measurement:
    try:
        # An interpreter for each text, so that none sees what another left behind.
        with pool.checkout(limits=_LIMITS, os_policy=_POLICY) as interpreter:
            value = interpreter.feed_run(program, inputs={"_text": text}, print_callback=_discard)
    except MontyError as error:
        kind = "TimeoutError: " if getattr(error, "timed_out", False) else ""
        return Measurement(error=f"{kind}{error}"[:_LONGEST_ERROR])
    if isinstance(value, float) and abs(value) < _LARGEST:
        return Measurement(value)
    return Measurement(error="ValueError: the result is not a finite number")


def _discard(stream: str, text: str) -> None:
    pass
