"""The code features that featopt itself writes."""

import math
import re
from collections.abc import Callable
from typing import Any

from featopt.features.key_words import finds_key_words
from featopt.features.statistics import TEXT_STATISTICS
from featopt.features.tool_use import is_of_tools


def is_built_in(code: str) -> bool:
    is_statistic = any(code == each.code for each in TEXT_STATISTICS)
    return is_statistic or finds_key_words(code) or is_of_tools(code)


def own_function(code: str) -> Callable[[str], float] | None:
    """Only for the exact source of a built-in one, which needs no sandbox and is slow in one."""
    if not is_built_in(code):
        return None
    names: dict[str, Any] = {"math": math, "re": re}
    exec(code, names)
    return names["measure"]
