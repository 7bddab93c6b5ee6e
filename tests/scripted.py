"""A scripted LM and rows that it can solve. It tests logic, never quality."""

import json
import math
import random
import re
import threading
from functools import partial

import dspy
import numpy as np
from dspy import lm15

import featopt
from featopt.features.placebos import placebos

ROLES = {
    "features": "proposer",
    "answers": "extractor",
    "ratings": "scorer",
    "new_instruction": "reflector",
    "feedback": "reviewer",
    "claim": "namer",
    "translation": "translator",
    "signs": "lister",
    "opposite": "reviser",
    "restatements": "restater",
    "personas": "persona_lister",
    "insight": "search_reflector",
    "properties": "hypothesiser",
    "tool": "tool_chooser",
    "code": "code_writer",
    "question": "rubric_writer",
    "is_sound": "tool_checker",
    "label": "predictor",
    "taste": "describer",
    "observations": "mipro",
    "summary": "mipro",
    "proposed_instruction": "mipro",
}
REVISED = "Look for the words that only one label's texts use, such as refund."
TASK = "Is this message urgent?"
TINY_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TINY_ENTAILMENT_MODEL = "cross-encoder/nli-MiniLM2-L6-H768"


def make_rows(count=120, seed=0):
    """Texts that are urgent exactly when they hold "refund" or "broken"."""
    chance = random.Random(seed)
    words = chance.choices(["refund", "broken", "hello", "thanks"], k=count)
    texts = [
        f"Message {seed}-{row}: {word} {chance.choice(['red', 'blue'])}."
        for row, word in enumerate(words)
    ]
    return texts, ["urgent" if word in ("refund", "broken") else "calm" for word in words]


def draft(word):
    return {
        "name": f"says_{word}",
        "description": f"The text has the word {word}.",
        "extraction_prompt": f"Does the text say {word}?",
        "type": "bool",
    }


def named(claim):
    """A namer's reply, whose three names mean the same."""
    subject = re.sub("^The text (says that|mentions) ", "", claim)
    return {
        "claim": claim,
        "topic": f"The text is about {subject}",
        "act": f"The writer mentions {subject}",
    }


def revised(statement):
    category = re.sub("^The text (has|mentions) ", "The text is about ", statement)
    return {"opposite": statement, "wider": statement, "category": category}


def role_of(request):
    if request.config.logprobs:
        return "joint_answerer" if request.config.response_format else "answerer"
    keys = request.config.response_format["schema"]["properties"]
    return next(role for key, role in ROLES.items() if key in keys)


def prompt_of(request):
    return f"{request.system}\n{request.messages[-1].text}"


def names_in(request, model):
    return list(request.config.response_format["schema"]["$defs"][model]["properties"])


def rating(mark="yes", leaks=False):
    qualities = ("readable", "human_worded", "understandable", "meaningful", "trackable")
    return dict.fromkeys(qualities, mark) | {"leaks_label": leaks}


class Script:
    """A DSPy engine. Only the revised instruction leads to the features that matter.

    Pass a function of the request, named after a role, to replace that role's reply.
    """

    def __init__(self, **replies):
        self.requests = []
        self.__dict__.update(replies)

    def lm(self, model_id=None):
        lm = dspy.LM("scripted", engine=self, num_retries=0)
        lm.model_id = model_id
        return lm

    def sent(self, role):
        return [request for request in self.requests if role_of(request) == role]

    def complete(self, request):
        self.requests.append(request)
        if not (request.config.logprobs or request.config.response_format):
            return response("Once upon a time.")
        reply = getattr(self, role_of(request))(request)
        if isinstance(reply, lm15.Response):
            return reply
        if "reasoning" in request.config.response_format["schema"]["properties"]:
            reply = {"reasoning": "Because.", **reply}
        return response(json.dumps(reply, ensure_ascii=False))

    def proposer(self, request):
        fewest = request.config.response_format["schema"]["properties"]["features"]["minItems"]
        useful = ["refund", "broken"] if REVISED in request.system else []
        words = [*useful, "red", "blue", "green", "pink", "grey"][: max(fewest, len(useful))]
        return {"features": [draft(word) for word in words]}

    def extractor(self, request):
        text = request.messages[-1].text
        names = names_in(request, "Answers")
        return {"answers": {name: name.removeprefix("says_") in text for name in names}}

    def namer(self, request):
        word = request.messages[-1].text.split()[-1]
        return named(f"The text mentions the word {word}.")

    def lister(self, request):
        count = request.config.response_format["schema"]["properties"]["signs"]["minItems"]
        return {"signs": ["The text has the word grey."] * count}

    def reviser(self, request):
        return revised("The text has the word grey.")

    def translator(self, request):
        return {"translation": "Der Text enthält das Wort grau."}

    def restater(self, request):
        return {"restatements": ["The text cannot wait."] * 3}

    def answerer(self, request):
        """Says Yes if the text holds the last word of the question."""
        text, question = text_and_question(request)
        holds = re.findall(r"\w+", question)[-1] in re.findall(r"\w+", text)
        return answer({"Yes": 0.9, "No": 0.1} if holds else {"Yes": 0.1, "No": 0.9})

    def joint_answerer(self, request):
        """Picks each keyword's first answer if the text holds the word, and otherwise its last."""
        pattern, tokens = request.config.response_format["schema"]["pattern"], []
        for word, listed in re.findall(r"(\w+) \((.+?)\)", pattern):
            answers = listed.split("|")[:: 1 if word in request.messages[-1].text else -1]
            tokens += [{f" {word}": 1}, {f" {answers[0]}": 0.8, f" {answers[-1]}": 0.2}]
        logprobs = tuple(answer(probabilities).logprobs[0] for probabilities in tokens)
        return response("".join(each.token for each in logprobs), logprobs=logprobs)

    def scorer(self, request):
        ratings = {name: rating() for name in names_in(request, "Ratings")}
        return {"ratings": ratings, "feedback": "Clear enough."}

    def predictor(self, request):
        evidence = request.messages[-1].text.rpartition("Evidence:")[2]
        is_urgent = re.search(r': (refund|broken)|(refund|broken)": true', evidence)
        return {"label": "urgent" if is_urgent else "calm"}

    def mipro(self, request):
        return dict.fromkeys(request.config.response_format["schema"]["properties"], REVISED)

    def reviewer(self, request):
        return {"feedback": "Colours say nothing."}

    def reflector(self, request):
        return {"new_instruction": REVISED}


def asks_placebo(request):
    return any(each.description in prompt_of(request) for each in placebos(12, []))


def text_and_question(request):
    text, _, asked = request.messages[-1].text.rpartition("\n\n")
    return text, asked.splitlines()[0]


def answer(probabilities):
    top = tuple(lm15.TopLogprob(token, math.log(chance)) for token, chance in probabilities.items())
    return response(
        top[0].token, logprobs=(lm15.TokenLogprob(top[0].token, top[0].logprob, top=top),)
    )


def response(text, finish_reason="stop", logprobs=None):
    return lm15.Response(
        id=None,
        model="scripted",
        message=lm15.Message.assistant(text),
        finish_reason=finish_reason,
        logprobs=logprobs,
        usage=lm15.Usage(input_tokens=7, output_tokens=3),
    )


def says(word):
    return featopt.Feature(**draft(word))


def run(script=None, rows=None, **options):
    # The calm words explain these rows as well as the urgent ones. This seed favours the urgent.
    defaults = {"task": TASK, "effort": "quick", "seed": 3}
    if "lm" not in options:
        defaults["lm"] = (script or Script()).lm()
    return featopt.optimize(*(rows or make_rows()), **defaults | options)


run_apo = partial(run, method="apo")


def moody(true=(0.97, 0.99), false=(0.001, 0.08), to_placebos=None):
    """An answerer whose scores are higher for urgent texts, whatever it is asked."""

    def answerer(request):
        text, question = text_and_question(request)
        holds = re.findall(r"\w+", question)[-1] in re.findall(r"\w+", text)
        is_placebo = to_placebos and "word" not in question
        levels = true if holds else to_placebos if is_placebo else false
        yes = levels["refund" in text or "broken" in text]
        return answer({"Yes": yes, "No": 1 - yes})

    return answerer


class WordModel:
    """An entailment model that finds a statement's last word, or one that it takes for that."""

    on_cpu, in_use = True, threading.Lock()

    def __init__(self, name, **mistakes):
        self.name, self.identity, self.mistakes = name, {"name": name}, mistakes
        self.asked = []

    def windows(self, text, _):
        return [text], False

    def judge(self, texts, statements):
        self.asked += zip(texts, statements, strict=True)
        wanted = (statement.strip(".").split()[-1] for statement in statements)
        holds = [self.mistakes.get(x, x) in text for text, x in zip(texts, wanted, strict=True)]
        return np.where(holds, 5.0, -9.0), np.ones(len(texts), dtype=int)

    def entails(self, texts, statements):
        return self.judge(texts, statements)[0]

    def close(self):
        pass

    def gpu_bytes_to_load(self):
        return 0


def judged_by(monkeypatch, judge):
    monkeypatch.setenv("FEATOPT_LEAK_JUDGE", judge.name)
    monkeypatch.setattr("featopt.engines.helper_models.entailment_model", lambda _: judge)
