"""StatementTranslator: a definition in the task's language."""

from typing import Any

import dspy

from featopt.modules.few_shot import FewShot
from featopt.modules.prompting import bounded_text

_Sentence: Any = bounded_text(200)


class TranslateStatement(dspy.Signature):
    statement: str = dspy.InputField()
    language: str = dspy.InputField()
    translation: _Sentence = dspy.OutputField(desc="one short sentence")


class StatementTranslator(FewShot):
    """`translator(statement=..., language="German")` returns `translation`."""

    def __init__(self) -> None:
        super().__init__(TranslateStatement, "translate_statement", 240)
