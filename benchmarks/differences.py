"""`diagnose` and `compare`, on data where the right answer is known.

    python benchmarks/differences.py CASE [SET] --data DATA [--lm MODEL]

DATA is a folder that `featopt bench data` built. Only training files are read.

    kinds      a scripted program fails on three attributes of SET, with 10% noise
    random     twenty programs that fail at random, with a stand-in for the models
    traces     model-written traces, which fail on one tool's error and on one kind of request
    rise       one attribute of SET goes from 2% to 10%, in 1,000 texts a side
"""

import argparse
import json
import random
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from dspy import lm15

import featopt
from featopt.bench.stand_in_lm import StandInLM
from featopt.bench.truth import Truth, read_attributes, recovery
from featopt.features.words import content_words, words_of
from featopt.search.pooled.trace import shown_texts

ROWS, NOISE = 500, 0.1
REQUESTS = {
    "pet": "Can I bring my {}|Is it all right if my {} stays in the room|I travel with my {}",
    "view": "I would like a room with {}|Please find me something that has {}|Do you offer {}",
    "meal": "Please add {} to my stay|Could you arrange {}|How much extra is {}",
    "ride": "I need a ride from {}|Can someone collect me at {}|How far are you from {}",
    "date": "Move my arrival to {}|I will now check in on {}|Can I extend my stay until {}",
}
FILLERS = {
    "pet": "dog|cat|puppy|parrot|rabbit|labrador|kitten|hamster",
    "view": "a sea view|a balcony|twin beds|a bathtub|a desk|a quiet courtyard",
    "meal": "breakfast|a vegan dinner|a packed lunch|afternoon tea|a birthday cake",
    "ride": "the airport|the main station|the ferry terminal|the bus depot|the old town",
    "date": "Friday|next Monday|the weekend|the end of the month|Tuesday evening",
}
CITIES = "Lisbon|Oslo|Prague|Dublin|Madrid|Vienna|Athens|Riga|Porto|Lyon|Ghent|Turin"
ASIDES = "It is a work trip|We are on holiday|I stayed last year|My flight lands late|Thanks a lot"


def rows_of(given):
    folder = given.data / given.set
    return pd.read_csv(folder / "train.csv"), read_attributes(folder / "causes.json")


def print_matches(result, names, rows, attributes, texts):
    """Of the listed features, on rows that the search never saw."""
    features = [each for each in result.features if each.name in names]
    truth = Truth(attributes, rows[list(attributes)].astype(float).reset_index(drop=True))
    found = recovery(truth, features, result.transform(texts)) if features else None
    print("Matches:", found and found.causes | found.decoys, "Named:", found and found.named)
    print("Unrelated:", found and found.unrelated)


def kinds(given):
    rows, attributes = rows_of(given)
    causes = [name for name, each in attributes.items() if each.direction][:3]
    own, fresh = rows[:ROWS], rows[ROWS : ROWS + 300]
    is_flipped = np.random.default_rng(0).random(ROWS) < NOISE
    log = pd.DataFrame({"question": own.text, "score": own[causes].any(axis=1) == is_flipped})
    print("Shares:", own[causes].mean().round(2).to_dict())
    diagnosis = featopt.diagnose(log, inputs="question", lm=given.lm)
    print(diagnosis, diagnosis.unlisted[["statement", "share", "failure_rate"]], sep="\n")
    texts = pd.DataFrame({"question": fresh.text})
    print_matches(diagnosis.results["input"], diagnosis.inputs.index, fresh, attributes, texts)


class Words(StandInLM):
    """It proposes the words that its examples share, and finds a word where that is."""

    def subjects(self):
        counts = Counter(x for text in shown_texts() for x in sorted(set(content_words(text))))
        return [x for x, _ in counts.most_common(4) if x not in ("question", "reads")] or [
            "nothing"
        ]

    def complete(self, request):
        reply, asked = super().complete(request), request.messages[-1].text
        word = re.search(r"(?:mentions|is about) (\w+)\.", asked)
        if request.config.logprobs and word and words_of(asked).count(word[1]) > 1:
            yes = lm15.TokenLogprob("Yes", 0.0, top=(lm15.TopLogprob("Yes", 0.0),))
            return replace(reply, message=lm15.Message.assistant("Yes"), logprobs=(yes,))
        return reply


def at_random(given):
    texts, listed = rows_of(given)[0].text[:ROWS], []
    # The stand-in finds nothing in noise, so ten given features keep the held-out test at work.
    counts = Counter(x for text in texts for x in sorted(set(content_words(text))))
    features = [f"The question mentions {word}." for word, _ in counts.most_common(10)]
    for seed in range(20):
        log = pd.DataFrame({"question": texts, "score": np.random.default_rng(seed).random(ROWS)})
        log["score"] = log.score < 0.7
        lm = given.lm or Words().lm
        diagnosis = featopt.diagnose(
            log, inputs="question", features=features, lm=lm, effort="quick", seed=seed
        )
        listed.append(len(diagnosis.inputs))
        print(f"Seed {seed}: {listed[-1]} listed, {len(diagnosis.unlisted)} unlisted.", flush=True)
    print(f"Empty lists: {listed.count(0)} of {len(listed)}.")


def a_trace(chance):
    def one_of(choices):
        return chance.choice(choices.split("|"))

    kind, city = chance.choice(list(REQUESTS)), one_of(CITIES)
    request = one_of(REQUESTS[kind]).format(one_of(FILLERS[kind]))
    messages, failed = [], []
    # The errors of `send_email` are as common, and harmless.
    for tool in ("find_booking", *chance.sample(["charge_card", "send_email", "list_rooms"], 2)):
        failed += [tool] * (tool in ("charge_card", "send_email") and chance.random() < 0.25)
        call = {"name": tool, "arguments": json.dumps({"city": city})}
        outcome = "Error: timeout" if tool in failed else json.dumps({"status": "ok"})
        messages += [
            {
                "role": "assistant",
                "tool_calls": [{"id": tool, "type": "function", "function": call}],
            },
            {"role": "tool", "tool_call_id": tool, "content": outcome},
        ]
    messages.append({"role": "assistant", "content": f"I have updated your stay in {city}."})
    fails = (kind == "pet" or "charge_card" in failed) != (chance.random() < NOISE)
    text = f"{request}? My hotel is in {city}. {one_of(ASIDES)}."
    return {"request": text, "trace": messages, "score": not fails}


def traces(given):
    chance = random.Random(0)
    log = pd.DataFrame([a_trace(chance) for _ in range(400)])
    diagnosis = featopt.diagnose(log, inputs="request", outputs="trace", lm=given.lm)
    print(diagnosis, diagnosis.unlisted[["statement", "share", "failure_rate"]], sep="\n")


def rise(given):
    rows, attributes = rows_of(given)
    topic = given.topic or next(x for x in attributes if 120 <= rows[x].sum() <= len(rows) - 1880)
    has, rest = rows[rows[topic] == 1], rows[rows[topic] == 0]
    before, after = pd.concat([has[:20], rest[:980]]), pd.concat([has[20:120], rest[980:1880]])
    assert len(before) == len(after) == 1000, "The set has too few rows."
    print("Topic:", topic)
    comparison = featopt.compare(before.text, after.text, names=("before", "after"), lm=given.lm)
    print(comparison)


CASES = {"kinds": kinds, "random": at_random, "traces": traces, "rise": rise}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("case", choices=CASES)
    parser.add_argument("set", nargs="?", default="banking")
    parser.add_argument("--data", type=Path, default=Path("sets"))
    parser.add_argument("--topic", help="the attribute that rises")
    parser.add_argument("--lm")
    given = parser.parse_args()
    pd.set_option("display.width", 200, "display.max_colwidth", 100)
    CASES[given.case](given)


if __name__ == "__main__":
    main()
