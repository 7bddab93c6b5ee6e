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
print(result.trials[["stage", "example_set", "score", "interpretability", "objective"]].round(2))
