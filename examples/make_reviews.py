"""Writes reviews.csv. The sentences are model-written, and a rule gives each review its score.

A review gains for time in use, a comparison, a named drawback and a figure, and loses for being
about the delivery or for shouting. Noise is added.
"""

import csv
import random
from pathlib import Path

PRODUCTS = ["kettle", "blender", "desk lamp", "backpack", "toaster", "rain jacket", "keyboard"]
POINTS_AND_SENTENCES = [
    (2.0, [
        "I have used this {0} every day for {1} months.",
        "After {1} weeks of heavy use it still works as it did when new.",
        "We have owned the {0} since last winter and use it most days.",
        "This is an update after a year with it.",
        "It has lasted through {1} months in a busy household.",
    ]),
    (1.6, [
        "It is sturdier than the cheaper {0} I had before.",
        "Compared with my sister's, which cost twice as much, it holds up well.",
        "My old one was lighter, but this one is better made.",
        "I tried two other brands and this beats both.",
        "Next to the previous model it feels less flimsy.",
    ]),
    (1.3, [
        "One drawback is that it is hard to clean.",
        "The only downside is that the finish scratches easily.",
        "Be aware that the instructions skip a step.",
        "My one complaint is the smell in the first week.",
        "The weak point is the seam, which has started to split.",
    ]),
    (1.0, [
        "It weighs {1}00 grams on my scales.",
        "I measured it at {1}4 centimetres across.",
        "It cost me {1}9 euros in the sale.",
    ]),
    (-1.8, [
        "The parcel came {1} days late.",
        "The courier left the box out in the rain.",
        "Shipping was quick and the driver was friendly.",
        "It was delivered to my neighbour by mistake.",
        "The box arrived this morning and I have not opened it yet.",
    ]),
    (-1.2, ["BEST THING EVER!!!", "Love love LOVE it!!", "WOW, just wow!!!", "DO NOT HESITATE!!"]),
]  # fmt: skip
FILLERS = [
    "I bought this {0} for my flat.",
    "Nice {0}.",
    "It was a present from my aunt.",
    "I chose the grey one.",
    "It is a {0}, much as pictured.",
    "I was asked to leave a review.",
    "We needed a new {0}.",
    "It is fine, I suppose.",
]


def review(chance):
    sentences, score = chance.sample(FILLERS, chance.randint(1, 2)), 4 + chance.gauss(0, 0.8)
    for points, choices in POINTS_AND_SENTENCES:
        if chance.random() < 0.3:
            sentences.append(chance.choice(choices))
            score += points
    chance.shuffle(sentences)
    text = " ".join(sentences).format(chance.choice(PRODUCTS), chance.randint(2, 9))
    return text, round(min(max(score, 0), 10), 1)


if __name__ == "__main__":
    chance, reviews = random.Random(0), {}
    while len(reviews) < 300:
        reviews.setdefault(*review(chance))
    with Path(__file__).with_name("reviews.csv").open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([("text", "helpfulness"), *reviews.items()])
