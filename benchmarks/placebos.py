"""What statements that are true of almost no text predict, given as one's own features.

python benchmarks/placebos.py DATA [--reader HuggingFaceTB/SmolLM2-360M-Instruct]
"""

import argparse
from pathlib import Path

import pandas as pd
from tiers import TASKS, sample

import featopt
from featopt.evaluation.linear import fit_linear, to_log_odds

FITTED_ROWS, TEST_ROWS = 120, 180
SETS = {
    "restaurants": (
        {"task": "How many stars does this restaurant review give?", "kind": "regression"},
        [
            f"The reviewer {verb} the {topic}."
            for topic in ("parking", "toilets", "website")
            for verb in ("praises", "complains about")
        ],
    ),
    "twitter_financial": (
        TASKS["twitter_financial"],
        [
            "The text says that a puppy is happy.",
            "The text says that a puppy is sick.",
            "The text says that the tulips are growing well.",
            "The text says that the tulips are wilting.",
        ],
    ),
}


def score_on_raw(result, train, test):
    """What a model on the reader's log-odds would reach."""
    target = result._record.target
    known, unseen = (
        to_log_odds(result.transform(x.text, raw=True).to_numpy()) for x in (train, test)
    )
    taught, wanted = (target.encode(rows.label.tolist()) for rows in (train, test))
    outputs = fit_linear(known, taught, target).outputs(unseen)
    return target.score(wanted, outputs)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--reader")
    given = parser.parse_args()
    print("| Data | Score | Chance | p | Most coverage | On raw log-odds |")
    for name, (task, statements) in SETS.items():
        train, test = (
            sample(pd.read_csv(given.data / name / f"{part}.csv"), count)
            for part, count in (("train", FITTED_ROWS), ("test", TEST_ROWS))
        )
        options = {"features": statements, "n_features": len(statements), "reader": given.reader}
        result = featopt.optimize(
            train.text, train.label, holdout=(test.text, test.label), **task | options
        )
        held = result.holdout
        figures = (held.score, held.baselines["chance"].score, held.p_value)
        figures += (result.importance.coverage.max(), score_on_raw(result, train, test))
        print(f"| {name} | {' | '.join(f'{x:.2f}' for x in figures)} |", flush=True)


if __name__ == "__main__":
    main()
