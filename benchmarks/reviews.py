"""Simulated reviews, with people's labels as the answers.

    python benchmarks/reviews.py DATA

It replays the default reader's stored scores, and needs no model. The test rows that people
labelled are the population. Each trial draws fitted rows from it, and a review's sample from those.
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn.metrics import f1_score

from featopt.bench.grid import read_grid
from featopt.bench.scores import load_scores
from featopt.editing.human_review import DEFAULT_SIZE
from featopt.evaluation.cuts import cut_from_answers
from featopt.evaluation.review import draw_sample, estimates, score_bands

HERE = Path(__file__).parent
TRIALS, FITTED_ROWS = 200, 512


def trial(scores, marks, cut, random):
    """Whether the interval holds the prevalence, its width, and F1 once the cut has moved."""
    rows = random.integers(len(scores), size=FITTED_ROWS)
    bands = score_bands(scores[rows], is_yes := scores[rows] > cut)
    answers = marks[rows][asked := draw_sample(bands, DEFAULT_SIZE, random)]
    low, high = estimates(bands, is_yes, np.ones(len(rows)), asked, answers)["prevalence"].interval
    moved = cut_from_answers(scores[rows], asked, answers, cut)
    return low <= marks.mean() <= high, high - low, f1_score(marks, scores > moved)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    given, grid = parser.parse_args(), read_grid(HERE / "grids/truth.toml")
    print("| Data | Covered | Least for an attribute | Width | F1 | F1, cut moved |")
    for name in grid.data:
        stored = load_scores(HERE / f"results/truth/cells/-/{name}/statements/0")
        if stored is None:
            continue
        people, found = grid.task(name, given.data).truth.marks, []
        for column, scores, cut in zip(people, stored.test, stored.cuts.values(), strict=True):
            known = people[column].notna().to_numpy()
            own = (np.array(scores)[known], people[column].to_numpy()[known] > 0, cut)
            trials = [trial(*own, np.random.default_rng(seed)) for seed in range(TRIALS)]
            found.append([*np.mean(trials, axis=0), f1_score(own[1], own[0] > cut)])
        covered, width, moved, before = np.mean(found, axis=0)
        least = min(each[0] for each in found)
        print(
            f"| {name} | {covered:.0%} | {least:.0%} | {width:.2f} | {before:.2f} | {moved:.2f} |"
        )


if __name__ == "__main__":
    main()
