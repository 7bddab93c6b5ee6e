"""The reads that early stopping and reuse save in a search, and what they cost in score.

    python benchmarks/discovery.py DATA twitter_financial [--settings '{"select_rows": 384}']

The second run reads every admitted candidate on all the select rows. Without reuse, a trial would
also read again each feature that an earlier one found; that changes no value, so those reads are
counted and not made. A read from an earlier run's cache counts too, so that changes no figure.
"""

import argparse
import json
from pathlib import Path

from tiers import TASKS, discover, rows_of

import featopt


def repeated_features(result):
    tried = [x for trial in result._record.discovery.trials for x in trial.features if not x.code]
    return len(tried) - len(set(tried))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("set", choices=TASKS)
    parser.add_argument("--settings", type=json.loads, default={}, help="of Pooled, as JSON")
    given = parser.parse_args()

    rows = rows_of(given.data / given.set, "validation", None)
    usual = discover(given.set, *rows, method=featopt.Pooled(**given.settings))
    select_rows = usual._record.rows["select"]
    every_row = given.settings | {"screen_rows": select_rows}
    plain = discover(given.set, *rows, method=featopt.Pooled(**every_row))
    print(usual, plain, sep="\n")
    ways = [
        ("Both", usual, 0),
        ("Reuse alone", plain, 0),
        ("Neither", plain, repeated_features(plain) * select_rows),
    ]
    for name, result, again in ways:
        reads = result.cost.search_reads + again
        ratio = reads / usual.cost.search_reads
        print(f"{name}: {reads:,} reads ({ratio:.2f} times), score {result.holdout.score:.3f}")


if __name__ == "__main__":
    main()
