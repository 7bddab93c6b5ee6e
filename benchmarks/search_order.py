"""TPE against random search, replayed on one stored grid of instructions and example sets.

python benchmarks/search_order.py DATA twitter_financial
"""

import sys
from itertools import product
from pathlib import Path

import numpy as np
from tiers import discover, rows_of

import featopt
from featopt.search.pooled.rounds import PooledSearch
from featopt.search.tpe import search_pairs

EXAMPLE_SETS = 8
MORE_INSTRUCTIONS = ["Name the topic.", "Name the event, and which way it went.", "Be very brief."]
SEEDS = range(20)


class WholeGrid(featopt.Pooled, frozen=True):
    def search(self, problem):
        search = PooledSearch(self, problem)
        search.instructions += MORE_INSTRUCTIONS
        search.example_sets = search.sources.mined(EXAMPLE_SETS, 2, None)
        for pair in product(range(len(search.instructions)), range(len(search.example_sets))):
            search.try_pair("grid", *pair)
        return search.discovery(search.pool.members[:1], [])


def replay(grid, draws, random_draws, seed):
    """The best objective found, and how many pairs had to be scored for it."""
    seen = []

    def objective(*pair):
        seen.append(grid[pair])
        return None if np.isnan(seen[-1]) else seen[-1]

    search_pairs(objective, *grid.shape, draws, seed, lambda: None, random_draws, True)
    return np.nanmax(seen), len(seen)


def main(data, name):
    train, _ = rows_of(Path(data) / name, "validation", None)
    trials = discover(name, train, None, method=WholeGrid()).trials
    grid = trials.objective.to_numpy(dtype=float).reshape(len(MORE_INSTRUCTIONS) + 1, -1)
    print(f"{grid.size} pairs; best {np.nanmax(grid):.3f}, median {np.nanmedian(grid):.3f}")
    print("| Draws | Search | Best objective | Pairs scored |\n|---|---|---|---|")
    for draws in (12, 16):
        for search, random_draws in (("TPE", grid.shape[1]), ("random", draws)):
            best, scored = np.transpose([replay(grid, draws, random_draws, x) for x in SEEDS])
            found = f"{best.mean():.3f} ± {best.std():.3f}"
            print(f"| {draws} | {search} | {found} | {scored.mean():.1f} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
