"""A chat model with no weights. It fills any JSON schema, so it needs to know no prompt."""

import json
import re
from collections.abc import Iterator
from itertools import cycle
from typing import Any

import dspy
from dspy import lm15

OPENINGS = ("The text mentions", "The text is about", "The writer mentions")


class StandInLM:
    """It answers No to any question, rates every feature well, and proposes its `subjects`."""

    name = "stand-in"

    @property
    def lm(self) -> dspy.LM:
        return dspy.LM(self.name, engine=self, num_retries=0)

    def subjects(self) -> list[str]:
        return ["nothing"]

    def complete(self, request: lm15.Request) -> lm15.Response:
        reply, logprobs = "No", None
        if request.config.logprobs:
            logprobs = (lm15.TokenLogprob(reply, 0.0, top=(lm15.TopLogprob(reply, 0.0),)),)
        elif wanted := request.config.response_format:
            schema: Any = wanted["schema"]
            reply = json.dumps(filled(schema, schema.get("$defs", {}), cycle(self.subjects())))
        return lm15.Response(
            id=None,
            model=self.name,
            message=lm15.Message.assistant(reply),
            finish_reason="stop",
            usage=lm15.Usage(input_tokens=0, output_tokens=0),
            logprobs=logprobs,
        )


def filled(schema: dict[str, Any], definitions: dict[str, Any], subjects: Iterator[str]) -> Any:
    match schema:
        case {"$ref": reference}:
            return filled(definitions[reference.rpartition("/")[2]], definitions, subjects)
        case {"anyOf": [first, *_]}:
            return filled(first, definitions, subjects)
        case {"const": only} | {"enum": [*_, only]}:
            return only
        case {"properties": fields}:
            return {name: filled(x, definitions, subjects) for name, x in fields.items()}
        case {"items": item}:
            return [filled(item, definitions, subjects) for _ in range(schema.get("minItems", 1))]
        case {"type": "string"}:
            subject = next(subjects)
            forms = [*(f"{each} {subject}." for each in OPENINGS), "_".join(subject.split()[-4:])]
            fitting = (each for each in forms if re.search(schema.get("pattern", ""), each))
            return next(fitting, subject)[: schema.get("maxLength")]
        case {"type": "boolean"}:
            return False
    return schema.get("minimum", 0)
