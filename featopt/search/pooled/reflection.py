"""Between rounds: feedback on the list so far becomes a new instruction."""

from featopt.features.feature import Feature, Rejection
from featopt.modules import PerformanceFeedback, ReflectiveProposer
from featopt.modules.prompting import LabelledText
from featopt.search.base import Problem

_REJECTIONS_FED_BACK = 6


def revised_instruction(
    problem: Problem,
    instruction: str,
    chosen: list[Feature],
    unexplained: list[LabelledText],
    rejected: list[Rejection],
    scorer_feedback: str,
    reasoning_chars: int,
) -> str:
    feedback = [
        f"Rejected: {each.feature.description} Reason: {each.reason}."
        for each in rejected[-_REJECTIONS_FED_BACK:]
        if each.feature
    ]
    score = problem.evaluator.cross_validated(chosen, problem.select) if chosen else 0
    if chosen:
        review = PerformanceFeedback(reasoning_chars)(
            task=problem.task,
            metric=problem.evaluator.metric.name,
            score=score,
            importance=problem.evaluator.importance(chosen, problem.select),
            unexplained=unexplained,
        )
        feedback.append(review.feedback)
    return ReflectiveProposer(reasoning_chars)(
        data_summary=problem.spec.data_summary,
        examples=unexplained,
        current_instruction=instruction,
        score=score,
        feedback="\n".join([*feedback, scorer_feedback]).strip(),
    ).new_instruction.strip()
