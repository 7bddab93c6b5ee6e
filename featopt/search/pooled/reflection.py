"""Between rounds: feedback on the list so far becomes a new instruction."""

from featopt.features.feature import Feature, Rejection
from featopt.modules import PerformanceFeedback, ReflectiveProposer
from featopt.search.base import Discovery, Problem

_EXAMPLES_SHOWN = 8
_REJECTIONS_FED_BACK = 6


def feedback_on(
    problem: Problem, chosen: list[Feature], rejected: list[Rejection], reasoning_chars: int
) -> list[str]:
    feedback = [
        f"Rejected: {each.feature.description} Reason: {each.reason}."
        for each in rejected[-_REJECTIONS_FED_BACK:]
        if each.feature
    ]
    if chosen:
        review = PerformanceFeedback(reasoning_chars)(
            task=problem.task,
            metric=problem.evaluator.metric.name,
            score=problem.evaluator.cross_validated(chosen, problem.select),
            importance=problem.evaluator.importance(chosen, problem.select),
        )
        feedback.append(review.feedback)
    return feedback


def revised_instruction(
    problem: Problem, discovery: Discovery, score: float, feedback: list[str], reasoning_chars: int
) -> str:
    return ReflectiveProposer(reasoning_chars)(
        data_summary=problem.spec.data_summary,
        examples=(discovery.examples or problem.propose.examples)[:_EXAMPLES_SHOWN],
        current_instruction=discovery.instruction,
        score=score,
        feedback="\n".join(feedback).strip(),
    ).new_instruction.strip()
