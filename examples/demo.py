"""Finds out why support messages get escalated. Pass a model or a server's URL to use that.

The messages are model-written; make_support_messages.py lists the five true causes.
"""

import sys
from pathlib import Path

import pandas as pd

import featopt

messages = pd.read_csv(Path(__file__).with_name("support_messages.csv"))
result = featopt.optimize(
    messages["text"],
    messages["label"],
    task="Will this message to a shop's support team be escalated to a manager?",
    effort="quick",
    lm=sys.argv[1] if len(sys.argv) > 1 else None,
)
print(result)
print("\nThe truth, which the search never saw:")
for cause, share in messages["causes"].str.get_dummies(" ").mean().items():
    print(f"  {cause}: in {share:.0%} of texts")
