"""ReflectiveProposer: from an instruction and how it fared to a better instruction."""

import re
from collections.abc import Sequence

import dspy

from featopt.modules.adapter import structured_replies
from featopt.modules.prompting import (
    DEFAULT_REASONING_CHARS,
    GREEDY,
    LabelledText,
    bounded_text,
    chain_of_thought,
    instruction,
    token_cap,
    with_fitted_examples,
)


class ReviseInstruction(dspy.Signature):
    data_summary: str = dspy.InputField()
    examples: str = dspy.InputField()
    current_instruction: str = dspy.InputField()
    score: str = dspy.InputField()
    feedback: str = dspy.InputField()
    new_instruction: str = dspy.OutputField(
        desc="the whole improved instruction, which says what kinds of features to propose"
    )


class ReflectiveProposer(dspy.Module):
    """Rewrites the FeatureProposer's instruction.

    `module(data_summary=..., examples=..., current_instruction=..., score=..., feedback=...)`
    returns `new_instruction`. Without `feedback` it sees the score alone.
    """

    def __init__(self, reasoning_chars: int = DEFAULT_REASONING_CHARS) -> None:
        super().__init__()
        self.instruction_chars = instruction_chars = 2 * min(reasoning_chars, 1000)
        signature = ReviseInstruction.with_updated_fields(
            "new_instruction", type_=bounded_text(instruction_chars, shortest=40)
        ).with_instructions(instruction("revise_instruction"))
        room = token_cap(reasoning_chars + instruction_chars)
        self.revise = chain_of_thought(signature, reasoning_chars, max_tokens=room, **GREEDY)

    def forward(
        self,
        data_summary: str,
        examples: Sequence[LabelledText],
        current_instruction: str,
        score: float,
        feedback: str = "",
    ) -> dspy.Prediction:
        def ask(shown: str) -> dspy.Prediction:
            return self.revise(
                data_summary=data_summary,
                examples=shown,
                current_instruction=current_instruction,
                score=f"{score:.2f}",
                feedback=feedback,
            )

        with structured_replies():
            reply = with_fitted_examples(examples, ask)
        # At the schema's limit, less a last space that was stripped, it stopped mid-sentence.
        if len(reply.new_instruction) >= self.instruction_chars - 1:
            whole = re.match(r""".*\.['"]?(?=\s|$)""", reply.new_instruction, re.DOTALL)
            reply.new_instruction = whole[0] if whole else reply.new_instruction
        return reply
