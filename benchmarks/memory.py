"""What the memory of one task saves the default method on another.

    python benchmarks/memory.py DATA twitter_financial financial_phrasebank

As in AutoQual's paper, memory is also tried in place of reflection: one round, not two.
"""

import argparse
import shutil
import tempfile
from itertools import product
from pathlib import Path

from quality import SCORED_ROWS, TASKS, discover, rows_of

import featopt


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("earlier", choices=TASKS)
    parser.add_argument("later", choices=TASKS)
    parser.add_argument("--tier", choices=SCORED_ROWS, default="validation")
    given = parser.parse_args()

    table = ["| Memory | Rounds | Score | Search reads |", "|---" * 4 + "|"]
    with tempfile.TemporaryDirectory() as scratch:
        learned = Path(scratch, "learned")
        train, _ = rows_of(given.data / given.earlier, given.tier, None)
        with discover(given.earlier, train, None, method=featopt.Pooled(memory=learned)) as result:
            print(result, flush=True)
        train, scored = rows_of(given.data / given.later, given.tier, None)
        for rounds, has_memory in product((2, 1), (False, True)):
            # A copy, since each run adds its own task.
            memory = shutil.copytree(learned, Path(scratch, str(rounds))) if has_memory else None
            method = featopt.Pooled(rounds=rounds, memory=memory)
            with discover(given.later, train, scored, method=method) as result:
                print(result, flush=True)
            low, high = result.holdout.interval
            table.append(
                f"| {'yes' if has_memory else 'no'} | {rounds} | {result.holdout.score:.2f} "
                f"({low:.2f} to {high:.2f}) | {result.cost.search_reads:,} |"
            )
    print("\n".join(table))


if __name__ == "__main__":
    main()
