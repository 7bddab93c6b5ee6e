"""Regression: what makes a product review helpful?

The reviews are model-written; make_reviews.py gives the rule behind their scores.
"""

from pathlib import Path

import pandas as pd

import featopt

reviews = pd.read_csv(Path(__file__).with_name("reviews.csv"))
result = featopt.optimize(
    reviews["text"],
    reviews["helpfulness"],
    task="How helpful is this product review to other shoppers?",
    label_descriptions={"low": "unhelpful", "high": "helpful"},
    effort="quick",
)
print(result)
print(result.explain("I have had it for two years, and it is quieter than my old one.").round(2))
print(f"Wrote {result.report('review_quality.html')}")
