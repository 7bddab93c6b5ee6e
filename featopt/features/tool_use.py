"""What an agent did with its tools. These are code features, so they are exact."""

import re
from collections import Counter
from collections.abc import Sequence

from featopt.features.feature import Feature

_STEP = r"\[The tool (\S+) (is called with|returns|fails with)\] (.*)"
_OPENING = "def measure(text):\n"
_HAS_STEP = re.compile(
    re.escape(_OPENING)
    + r'    return "(\[The tool [\w-]+ (?:is called with|fails with)\])" in text'
)
_RETRIES = f"""\
    latest, count = {{}}, 0
    for tool, verb, said in re.findall(r"{_STEP}", text):
        if verb == "is called with":
            count += latest.get(tool) in (said, "failed")
            latest[tool] = said
        elif verb == "fails with":
            latest[tool] = "failed"
    return count"""
_MOST_TOOLS = 30


def _count(name: str, what: str, body: str) -> Feature:
    return Feature(
        name=name, type="int", description=f"The number of {what}.", code=_OPENING + body
    )


def _steps(verb: str) -> str:
    return f'    return len(re.findall(r"\\[The tool \\S+ {verb}\\]", text))'


COUNTS = (
    _count("tool_calls", "calls of tools", _steps("is called with")),
    _count("tool_errors", "errors from tools", _steps("fails with")),
    _count("tool_retries", "calls that repeat a tool's last call, or follow its error", _RETRIES),
)


def steps_in(texts: Sequence[str]) -> list[Feature]:
    """For each of the commonest tools, whether it is called and whether it fails."""
    seen = Counter(x for text in texts for x in sorted({y[:2] for y in re.findall(_STEP, text)}))
    wordings = {"is called with": ("calls", "is called"), "fails with": ("error", "gives an error")}
    found = {}
    for tool, verb in (
        step for step, _ in seen.most_common(3 * _MOST_TOOLS) if step[1] in wordings
    ):
        prefix, words = wordings[verb]
        name = "_".join([prefix, *re.findall("[a-z0-9]+", tool.lower())])
        code = f'{_OPENING}    return "[The tool {tool} {verb}]" in text'
        found[name] = Feature(name=name, description=f"The tool {tool} {words}.", code=code)
    return list(found.values())


def step_in(text: str, feature: Feature) -> tuple[int, int] | None:
    """The line of the call or error that the feature looks for, if it looks for one."""
    step = _HAS_STEP.fullmatch(feature.code or "")
    found = step and re.search(f"{re.escape(step[1])}.*", text)
    return found.span() if found else None


def is_of_tools(code: str) -> bool:
    return bool(_HAS_STEP.fullmatch(code)) or any(code == each.code for each in COUNTS)
