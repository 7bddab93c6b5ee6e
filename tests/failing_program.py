"""A scripted DSPy program, and an evaluation, whose kinds of failure are known."""

import json

import dspy
import numpy as np
from scripted import response
from tickets import sentences

REFUND, SORRY = "The question mentions the word refund.", "The answer mentions the word sorry."


def triples(count=420, seed=0):
    """A question about a refund fails, and so does an answer that is sorry. Each answer echoes its
    question, and the gold answer would give every failure away."""
    random = np.random.default_rng(seed)
    refund, sorry, noise = random.random((3, count)) < [[0.2], [0.15], [0.05]]
    questions, answers = (
        sentences(random, refund=refund),
        sentences(random, money=refund, sorry=sorry),
    )
    return [
        (
            dspy.Example(question=x, gold=y if is_right else "wrong").with_inputs("question"),
            dspy.Prediction(answer=y),
            bool(is_right),
        )
        for x, y, is_right in zip(questions, answers, (refund | sorry) == noise, strict=True)
    ]


def is_right(gold, pred, trace=None):
    return gold.gold == pred.get("answer")


class Student:
    """It answers a question about a refund only once its instruction names those. As the model
    that reflects, it writes such an instruction only if it is told of them."""

    def __init__(self):
        self.lm = dspy.LM("student", engine=self, cache=False)

    def complete(self, request):
        prompt = f"{request.system} {request.messages[-1].text}"
        if "new_instruction" in request.system:
            advice = "Mind refunds." if REFUND in prompt else "Try harder."
            return response(json.dumps({"new_instruction": advice}))
        is_able = "Mind refunds." in request.system or "refund" not in request.messages[-1].text
        fields = ("answer", "proposed_instruction", "observations", "summary")
        return response(json.dumps(dict.fromkeys(fields, "Yes." if is_able else "No.")))
