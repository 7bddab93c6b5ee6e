"""A distilled result against its reader: speed, score and agreement.

    python benchmarks/distill.py DATA twitter_financial [--tier test] [--features 10]

The unlabelled texts are those of train.csv, less the validation tier's quarter. Both results are
timed on the scored rows, with their models loaded and no cache.
"""

import argparse
import json
import os
import time
from pathlib import Path

from tiers import SCORED_ROWS, TASKS, discover, rows_of, split_off_spare

PASSES = 5  # of the distilled result, which is too quick for one


def seconds_to_read(result, texts):
    started = time.perf_counter()
    result.transform(texts)
    return time.perf_counter() - started


def topped_up(result, count):
    """With the pool's first other candidates, since the reader's cost goes by the features."""
    lacking = count - sum(not each.code for each in result.features)
    spare = [each for each in result.candidates if not each.code and each not in result.features]
    return result.refit(add=spare[:lacking]) if lacking > 0 else result


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("set", choices=TASKS)
    parser.add_argument("--tier", choices=SCORED_ROWS, default="validation")
    parser.add_argument("--features", type=int, default=0, help="have the reader read this many")
    parser.add_argument("--settings", type=json.loads, default={}, help="of distill, as JSON")
    parser.add_argument("--out", type=Path, help="save the distilled result here")
    given = parser.parse_args()

    train, scored = rows_of(given.data / given.set, given.tier, None)
    result = topped_up(discover(given.set, train, scored), given.features)
    distilled = result.distill(split_off_spare(given.data / given.set)[1].text, **given.settings)
    if given.out:
        distilled.save(given.out)

    os.environ["FEATOPT_CACHE_DIR"] = "none"
    seconds_to_read(result, train.text[:1])
    slow = seconds_to_read(result, scored.text)
    fast = sum(seconds_to_read(distilled, scored.text) for _ in range(PASSES)) / PASSES
    before, after = result.holdout.score, distilled.holdout.score
    print(distilled.agreement.round(2).to_string())
    print(f"Texts a second: {len(scored) / slow:,.1f} and {len(scored) / fast:,.0f}")
    print(
        f"{slow / fast:.0f} times as fast. Score {before:.3f} to {after:.3f}: {after / before:.1%}"
    )


if __name__ == "__main__":
    main()
