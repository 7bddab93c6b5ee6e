"""The modules that turn a property into a tool that measures it, and check that tool."""

from typing import Annotated, Any, ClassVar, Literal

import dspy
import pydantic

from featopt.modules.few_shot import FewShot
from featopt.modules.prompting import bounded_text, token_cap

_Question = Annotated[str, pydantic.Field(pattern=r'^(How|To what) [^"\\\n?]{5,200}\?$')]
_Anchor = Annotated[str, pydantic.Field(pattern=r'^[A-Z][^"\\\n.]{2,200}\.$')]
_Advice: Any = bounded_text(240, shortest=0)


class ChooseTool(dspy.Signature):
    property: str = dspy.InputField()
    tool: Literal["CODE", "PROMPT"] = dspy.OutputField(desc="CODE or PROMPT")


class WriteCode(dspy.Signature):
    property: str = dspy.InputField()
    earlier_attempt: str = dspy.InputField(default="")
    problem: str = dspy.InputField(default="")
    # With a pattern or a length, xgrammar allows no escape in a string, and so no line break.
    code: str = dspy.OutputField(desc="the function, without comments")


class WriteRubric(dspy.Signature):
    property: str = dspy.InputField()
    earlier_attempt: str = dspy.InputField(default="")
    problem: str = dspy.InputField(default="")
    question: _Question = dspy.OutputField(desc="what the reader is asked")
    at_1: _Anchor = dspy.OutputField(desc="a short sentence")
    at_5: _Anchor = dspy.OutputField(desc="a short sentence")
    at_10: _Anchor = dspy.OutputField(desc="a short sentence")


class CheckTool(dspy.Signature):
    property: str = dspy.InputField()
    tool: str = dspy.InputField()
    values_and_texts: str = dspy.InputField()
    is_sound: bool = dspy.OutputField(desc="true or false")
    advice: _Advice = dspy.OutputField(desc="one sentence, or empty if the values are sound")


class _ToolStep(FewShot):
    asks: ClassVar[type[dspy.Signature]]
    prompt: ClassVar[str]

    def __init__(self, reply_chars: int) -> None:
        super().__init__(self.asks, self.prompt, token_cap(reply_chars))


class ToolChooser(_ToolStep):
    """Takes `property`, and returns `tool`: "CODE" or "PROMPT"."""

    asks, prompt = ChooseTool, "choose_tool"


class CodeWriter(_ToolStep):
    """Takes `property`, and for a repair `earlier_attempt` and `problem`. Returns `code`."""

    asks, prompt = WriteCode, "write_code"


class RubricWriter(_ToolStep):
    """Takes what a CodeWriter takes, and returns `question`, `at_1`, `at_5` and `at_10`."""

    asks, prompt = WriteRubric, "write_rubric"


class ToolChecker(_ToolStep):
    """Takes `property`, `tool` and `values_and_texts`, and returns `is_sound` and `advice`."""

    asks, prompt = CheckTool, "check_tool"
