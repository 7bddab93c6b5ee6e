"""What a search costs: the reads that early stopping and reuse save, and the time outside models.

    python benchmarks/discovery.py DATA twitter_financial [--settings '{"select_rows": 384}']

The first run has a cold cache. The second reads every admitted candidate on all the select rows.
"""

import argparse
import json
import os
import tempfile
from pathlib import Path

from matrix_rate import MatrixWork
from quality import TASKS, discover, rows_of

import featopt


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("set", choices=TASKS)
    parser.add_argument("--settings", type=json.loads, default={}, help="of Pooled, as JSON")
    given = parser.parse_args()

    rows, work = rows_of(given.data / given.set, "validation", None), MatrixWork()
    with tempfile.TemporaryDirectory() as os.environ["FEATOPT_CACHE_DIR"]:
        usual = discover(given.set, *rows, method=featopt.Pooled(**given.settings))
        shares = [x / usual.cost.seconds for x in (work.seconds, work.loading_seconds)]
        print(f"{usual}\nOf the time, {shares[0]:.1%} is in models and {shares[1]:.1%} loads them.")
        every_row = {"screen_rows": usual._record.rows["select"]}
        plain = discover(given.set, *rows, method=featopt.Pooled(**given.settings | every_row))
    print(plain)
    for name, result in (("With early stopping", usual), ("Without", plain)):
        print(f"{name}: {result.cost.search_reads:,} reads, score {result.holdout.score:.3f}")


if __name__ == "__main__":
    main()
