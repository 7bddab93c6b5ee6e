"""The rows that the scripts here share: a validation tier from train.csv alone, and a test tier.

DATA has a folder per set in tasks.json, with train.csv and test.csv (columns text and label).
"""

import json
from pathlib import Path

import pandas as pd

import featopt

TASKS = json.loads(Path(__file__).with_name("tasks.json").read_bytes())
TRAINING_ROWS = 750
SCORED_ROWS = {"validation": 240, "test": 600}
GROUP = "product"  # where a set has this column, no group is on both sides of a split


def sample(rows, count):
    """Classes as even as the data allows, in the file's own order, which is random."""
    if pd.api.types.is_numeric_dtype(rows.label):
        return rows.head(count)
    place_in_class = rows.groupby("label").cumcount()
    return rows.loc[place_in_class.sort_values(kind="stable").index[:count]].sort_index()


def split_off_spare(folder):
    rows = pd.read_csv(folder / "train.csv", keep_default_na=False)
    # A quarter is set aside first, so that a rare class is not all used up in training.
    is_spare = rows.index < len(rows) // 4
    if GROUP in rows:
        is_spare = pd.factorize(rows[GROUP])[0] % 4 == 0
    return rows[is_spare], rows[~is_spare]


def rows_of(folder, tier, count):
    spare, rest = split_off_spare(folder)
    scored = spare if tier == "validation" else pd.read_csv(folder / "test.csv", na_filter=False)
    return sample(rest, TRAINING_ROWS), sample(scored, count or SCORED_ROWS[tier])


def discover(name, train, scored, **options):
    holdout = None if scored is None else (scored.text, scored.label, scored.get(GROUP))
    options |= {"groups": train.get(GROUP), "holdout": holdout}
    return featopt.optimize(train.text, train.label, **TASKS[name], **options)
