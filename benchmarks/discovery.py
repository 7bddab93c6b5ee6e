"""The reads that early stopping saves in a search, and what it costs in score.

    python benchmarks/discovery.py DATA twitter_financial [--settings '{"select_rows": 384}']

The second run reads every admitted candidate on all the select rows. A cached read counts as a
read, so the cache changes no figure.
"""

import argparse
import json
from pathlib import Path

from quality import TASKS, discover, rows_of

import featopt


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("set", choices=TASKS)
    parser.add_argument("--settings", type=json.loads, default={}, help="of Pooled, as JSON")
    given = parser.parse_args()

    rows = rows_of(given.data / given.set, "validation", None)
    usual = discover(given.set, *rows, method=featopt.Pooled(**given.settings))
    every_row = {"screen_rows": usual._record.rows["select"]}
    plain = discover(given.set, *rows, method=featopt.Pooled(**given.settings | every_row))
    for name, result in (("With early stopping", usual), ("Without", plain)):
        print(result)
        print(f"{name}: {result.cost.search_reads:,} reads, score {result.holdout.score:.3f}")


if __name__ == "__main__":
    main()
