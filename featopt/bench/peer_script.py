"""Runs a peer library on a job from standard input. Run by path: it imports no featopt.

peer_script.py PEER ANSWER_FILE, or with PEER alone to check that it is installed.
"""

import json
import math
import sys
from importlib.metadata import version
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

import numpy as np

_REPLY_TOKENS_PER_FEATURE = 80
_CHARS_PER_TOKEN = 3


def hypothesaes(job: dict[str, Any], tokens: list[int]) -> list[list[str]]:
    import torch
    from hypothesaes import llm_api, quickstart
    from hypothesaes.embedding import get_local_embeddings
    from hypothesaes.interpret_neurons import DEFAULT_TASK_SPECIFIC_INSTRUCTIONS as EXAMPLES

    responses = llm_api.get_client().responses
    responses.create = _counted(responses.create, tokens)
    torch.manual_seed(job["seed"])
    np.random.seed(job["seed"])
    texts, targets, options = job["texts"], np.array(job["targets"]), dict(job["options"])
    by_text = get_local_embeddings(texts, model=options.pop("encoder", job["encoder"]))
    vectors = np.stack([by_text[text] for text in texts])
    # Its makers' sizes for 1,000 and 10,000 texts. Small batches give so few texts enough steps.
    sizes = {"M": 64, "K": 4, "batch_size": 64} if len(texts) < 3000 else {"M": 256, "K": 8}
    sae = quickstart.train_sae(vectors, **sizes | options.pop("sae", {}))

    count = len(job["classes"])
    sides = [targets] if count <= 2 else [(targets == x).astype(int) for x in range(count)]
    usual = {
        "classification": bool(count),
        "selection_method": "lasso",
        "n_selected_neurons": math.ceil(job["n_features"] / len(sides)),
        "interpreter_model": job["model"],
        "max_interpretation_tokens": _REPLY_TOKENS_PER_FEATURE,
        # Its prompt refers to these examples for the form of a reply.
        "task_specific_instructions": f"The texts are studied for: {job['task']}\n{EXAMPLES}",
        "annotator_model": job["model"],
        "n_scoring_examples": 0,  # with one name a neuron, the score would choose nothing
    }
    tables = [
        quickstart.generate_hypotheses(texts, y, vectors, sae, **usual | options) for y in sides
    ]
    return [[_as_statement(x) for x in y["interpretation"].dropna() if x.strip()] for y in tables]


def semaxis(job: dict[str, Any], tokens: list[int]) -> list[list[str]]:
    from semaxis import SupervisedTransformer

    texts, targets, names = np.array(job["texts"], object), np.array(job["targets"]), job["classes"]
    if not names:  # it takes only classes, so the lowest third of the scores meets the highest
        order, third = np.argsort(targets, kind="stable"), len(targets) // 3
        texts, names = texts[np.r_[order[-third:], order[:third]]], ["high score", "low score"]
        targets = np.repeat([0, 1], third)
    count = math.ceil(job["n_features"] / (1 if len(names) == 2 else len(names)))
    usual = {
        "llm": _SemAxisClient(job, count, tokens),
        "nli_model": "cross-encoder/nli-MiniLM2-L6-H768",  # loaded by `fit`, and never used
        "n_features": count,
        "context_limit": 2000,
        "seed": job["seed"],
    }
    fitted = SupervisedTransformer(**usual | job["options"])
    fitted.fit(list(texts), [names[target] for target in targets])
    sides = list(zip(fitted.features_, fitted.feature_meta_, strict=True))
    return [[statement for statement, side in sides if side.positive == x] for x in names]


class _SemAxisClient:
    """Holds the model to SemAxis's format with a schema, as featopt's own requests do."""

    def __init__(self, job: dict[str, Any], count: int, tokens: list[int]) -> None:
        import openai

        self._job, self._count = job, count
        self._create = _counted(openai.OpenAI().chat.completions.create, tokens)

    def complete_json(self, messages: list[dict[str, str]]) -> Any:
        one = _object("hypothesis", {"type": "string", "minLength": 10, "maxLength": 200})
        many = {"type": "array", "items": one, "minItems": self._count, "maxItems": self._count}
        schema = {"name": "reply", "schema": _object("features", many)}
        reply = self._create(
            model=self._job["model"],
            messages=messages,
            response_format={"type": "json_schema", "json_schema": schema},
            max_tokens=_REPLY_TOKENS_PER_FEATURE * (self._count + 1),
            temperature=0.7,
            seed=self._job["seed"],
        )
        return json.loads(reply.choices[0].message.content)

    def count_tokens(self, text: str) -> int:
        return len(text) // _CHARS_PER_TOKEN + 1


def _object(key: str, schema: dict[str, Any]) -> dict[str, Any]:
    fields = {"properties": {key: schema}, "required": [key], "additionalProperties": False}
    return {"type": "object", **fields}


def _as_statement(hypothesis: str) -> str:
    """HypotheSAEs leaves the subject out, as in "mentions a price"."""
    words = hypothesis.strip().rstrip(".")
    return f"The text {words}." if words[:1].islower() else f"{words}."


def _counted(create: Any, tokens: list[int]) -> Any:
    def counting(**request: Any) -> Any:
        reply = create(**request)
        tokens.append(reply.usage.total_tokens if reply.usage else 0)
        return reply

    return counting


def main(peer: str, answer_file: str | None = None) -> None:
    installed = version(peer)
    if answer_file:
        tokens: list[int] = []
        run = {"hypothesaes": hypothesaes, "semaxis": semaxis}[peer]
        by_class = run(json.loads(sys.stdin.buffer.read()), tokens)
        mixed = filter(None, chain.from_iterable(zip_longest(*by_class)))
        found = {"statements": list(dict.fromkeys(mixed)), "tokens": sum(tokens)}
        Path(answer_file).write_text(json.dumps(found | {"version": installed}))


if __name__ == "__main__":
    main(*sys.argv[1:])
