"""A tool's call or result, as OpenAI, Anthropic, Gemini and OpenTelemetry write it in a message."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from featopt.data.parts import FAILS, IS_CALLED, RETURNS
from featopt.targets.cells import is_list, unpacked

_CALL = re.compile(r"(\w*tool|function)_?(use|calls?)|function|\w+_call", re.IGNORECASE).fullmatch
_RESULT = re.compile(r"\w*(tool|function)\w*(result|response|output)", re.IGNORECASE).fullmatch
_TOOL_ROLES = ("tool", "function", "ipython")
_IDS = ("call_id", "tool_call_id", "tool_use_id", "id")
_ABOUT = {*_IDS, "type", "role", "name", "tool_name", "status", "is_error", "isError", "index"}
# OpenAI's shape has no flag for a failure, so only the content can tell.
_ERROR = re.compile(
    r"\W*([\w.]+(Error|Exception)\b|(?i:(error|exception)\b(?! \w+s (are|were|have)\b)"
    r"|an? (\w+ )?(error|exception) (occurred|was)|execution error|failed to|traceback \())"
)


class Step(NamedTuple):
    verb: str
    tool: str  # empty if only the id tells
    call_id: Any
    content: list[Any]


def step_of(part: Any, key: str = "") -> Step | None:
    """`key` is what the part, or its list, stands under."""
    if not isinstance(part, Mapping):
        return None
    kind, fields = str(part.get("type") or key), {x: y for x, y in part.items() if y is not None}
    if "role" not in fields:
        for name, inner in part.items():
            if isinstance(inner, Mapping) and (_CALL(str(name)) or _RESULT(str(name))):
                kind, fields = name, {x: y for x, y in fields.items() if x != name} | dict(inner)
    tool = "_".join(re.findall(r"[\w-]+", str(fields.get("name") or fields.get("tool_name") or "")))
    call_id = next((str(fields[x]) for x in _IDS if x in fields), None)
    content = [x for name, x in fields.items() if name not in _ABOUT]
    if _CALL(kind) and (tool := tool or kind.removesuffix("_call") * ("status" in fields)):
        # A tool that the provider hosts has its outcome in the same item.
        return Step(FAILS if _tells_of_failure(fields) else IS_CALLED, tool, call_id, content)
    if _RESULT(kind) or (fields.get("role") in _TOOL_ROLES and "parts" not in fields):
        has_failed = any(map(_tells_of_failure, [fields, *content]))
        return Step(FAILS if has_failed else RETURNS, tool, call_id, content)
    return None


def _tells_of_failure(content: Any) -> bool:
    if isinstance(content := unpacked(content), Mapping):
        is_flagged = any(content.get(x) for x in ("error", "is_error", "isError"))
        return is_flagged or str(content.get("status")).lower() in ("error", "failed")
    if is_list(content) and len(content) and isinstance(content[0], Mapping):
        content = content[0].get("text")
    return isinstance(content, str) and bool(_ERROR.match(content))
