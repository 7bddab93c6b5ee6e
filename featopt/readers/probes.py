"""Small requests that show what a chat model can do. None holds a user's text."""

import math
import re

import dspy

from featopt.engines.connect import name_of
from featopt.engines.retries import ask
from featopt.engines.vllm import LOG_FOLLOWS
from featopt.errors import BadReplyError, ModelError, NoLogprobsError, ThinkingError
from featopt.features.feature import Feature
from featopt.modules.adapter import SchemaAdapter
from featopt.modules.answers import first_token, one_token_request
from featopt.modules.extractor import Extractor
from featopt.modules.prompting import instruction

_TEXT, _QUESTION = "The sky is blue.", "Does the text name a colour?"
_MIN_ANSWER_MASS = 0.05
_REMEDY = 'Name another model as the reader, such as reader="entailment".'
# A provider may also refuse to think within one token.
_REFUSED = re.compile("logprobs|thinking|reasoning", re.IGNORECASE)


def check_probabilities(lm: dspy.BaseLM) -> None:
    """Some servers refuse a request for logprobs, some ignore it, and some models think first."""
    turn = f"Text:\n{_TEXT}\n\n{_QUESTION}\nAnswer Yes or No."
    try:
        reply = ask(lm, one_token_request(lm, instruction("answer_question"), [turn]), first_token)
    except ModelError as error:
        # A server's log may hold any word, and the model's name too.
        if _REFUSED.search(str(error).partition(LOG_FOLLOWS)[0].replace(name_of(lm), "")):
            raise NoLogprobsError(f"{name_of(lm)} gives no logprobs. {_REMEDY}") from error
        raise
    answers = [x for token, x in reply.alternatives if token.strip().lower() in ("yes", "no")]
    first = reply.alternatives[0][0]
    # A lone letter or digit is a wrong answer, and no thought.
    if sum(map(math.exp, answers)) < _MIN_ANSWER_MASS and not re.fullmatch(r"\w", first):
        raise ThinkingError(
            f"{name_of(lm)} begins its answer with {first!r}, and not with Yes or No, as a model "
            f"does that thinks first. {_REMEDY}"
        )


def check_schema(lm: dspy.BaseLM, thinking: bool = False) -> None:
    feature = Feature(name="names_colour", description="The text names a colour.")
    try:
        with dspy.context(lm=lm, adapter=SchemaAdapter(thinking=thinking)):
            Extractor([feature])(text=_TEXT)
    except BadReplyError as error:
        raise ModelError(
            f"{name_of(lm)} gave no valid reply to a small request for JSON. {error} Its server "
            "must enforce a `response_format` with a JSON schema. A model that always thinks "
            "cannot read, and needs each role's thinking on, as in Pooled(proposer_thinking=True)."
        ) from error
