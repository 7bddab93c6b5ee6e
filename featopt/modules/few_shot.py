"""What the methods' own modules share: one greedy request, after some worked examples."""

from typing import Any

import dspy

from featopt.modules.adapter import structured_replies
from featopt.modules.prompting import GREEDY, instruction, worked_examples


class FewShot(dspy.Module):
    """`prompt` names the instruction and the examples in signatures/. `guidance` follows it."""

    def __init__(self, signature: Any, prompt: str, max_tokens: int, *guidance: str) -> None:
        super().__init__()
        signature = signature.with_instructions("\n".join([instruction(prompt), *guidance]))
        self.ask = dspy.Predict(signature, max_tokens=max_tokens, **GREEDY)
        self.ask.demos = worked_examples(prompt)

    def forward(self, **inputs: Any) -> dspy.Prediction:
        with structured_replies():
            return self.ask(**inputs)
