"""How often the whole job claims to beat chance when the labels are shuffled.

    FEATOPT_EMBEDDER=none FEATOPT_LEAK_JUDGE=none python benchmarks/shuffled_labels.py

A word matcher stands in for the model, so that a hundred searches take minutes. Mining,
selection and the holdout, where a false claim would come from, are the real ones.
"""

import json
import re
from pathlib import Path

import dspy
import numpy as np
import pandas as pd
from dspy import lm15

import featopt
from featopt.modules.interpretability import Rating

RUNS = 100
SETTINGS = featopt.Pooled(
    rounds=1, opposites=0, screen_rows=24, select_rows=60, fit_rows=60, holdout_rows=60
)


def structured_reply(prompt, schema):
    """Names a pattern by its key word, proposes the prompt's last long words, and sees no leak."""
    if "claim" in schema["properties"]:
        word = f"the word {prompt.split()[-1].strip('.?')}."
        openings = {"claim": "text mentions", "topic": "text is about", "act": "writer mentions"}
        return {field: f"The {opening} {word}" for field, opening in openings.items()}
    if "ratings" in schema["properties"]:
        rating = dict.fromkeys(Rating.model_fields, "yes") | {"leaks_label": False}
        ratings = dict.fromkeys(schema["$defs"]["Ratings"]["properties"], rating)
        return {"reasoning": "Words.", "ratings": ratings, "feedback": "None."}
    features = [
        {
            "name": f"says_{word}",
            "description": f"The text mentions the word {word}.",
            "extraction_prompt": f"Does the text say {word}?",
            "type": "bool",
        }
        for word in re.findall(r"[a-z]{5,20}", prompt)[-10:]
    ]
    return {"reasoning": "Words.", "features": features}


class WordMatcher:
    def complete(self, request):
        prompt, logprobs = request.messages[-1].text, None
        if request.config.logprobs:
            text, _, question = prompt.rpartition("\n\n")
            word = re.findall(r"\w+", question.splitlines()[0])[-1]
            reply = "Yes" if word in text.lower() else "No"
            logprobs = (lm15.TokenLogprob(reply, 0.0, top=(lm15.TopLogprob(reply, 0.0),)),)
        else:
            reply = json.dumps(structured_reply(prompt, request.config.response_format["schema"]))
        return lm15.Response(
            id=None,
            model="words",
            message=lm15.Message.assistant(reply),
            finish_reason="stop",
            usage=lm15.Usage(input_tokens=0, output_tokens=0),
            logprobs=logprobs,
        )


def main():
    messages = pd.read_csv(Path(__file__).parent.parent / "examples/support_messages.csv")
    lm = dspy.LM("words", engine=WordMatcher())
    claims = 0
    for seed in range(RUNS):
        labels = np.random.default_rng(seed).permutation(messages.label)
        result = featopt.optimize(
            messages.text,
            labels,
            task="Escalated?",
            method=SETTINGS,
            effort="quick",
            lm=lm,
            seed=seed,
        )
        claims += result.holdout.beats_chance
    print(f"Claimed to beat chance in {claims} of {RUNS} runs.")


if __name__ == "__main__":
    main()
