"""Optuna's TPE over pairs of an instruction and an example set."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import optuna

_MAX_RANDOM_DRAWS = 10


def search_pairs(
    objective: Callable[[int, int], float | None],
    n_instructions: int,
    n_example_sets: int,
    n_draws: int,
    seed: int,
    after_draw: Callable[[], None],
) -> None:
    """Draw pairs, and call `objective` once for each new one. It returns None for a failure."""
    # With Optuna's ten random draws, a short search would never reach TPE.
    n_random = min(_MAX_RANDOM_DRAWS, max(2, n_draws // 3))
    known: dict[tuple[int, int], float | None] = {}
    with quiet_optuna():
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=n_random)
        study = optuna.create_study(direction="maximize", sampler=sampler)
    for instruction, example_set in _spread_pairs(n_instructions, n_example_sets, seed)[:n_random]:
        study.enqueue_trial({"instruction": instruction, "example_set": example_set})

    for _ in range(n_draws):
        if len(known) < n_instructions * n_example_sets:
            trial = study.ask()
            instruction = trial.suggest_categorical("instruction", range(n_instructions))
            example_set = trial.suggest_categorical("example_set", range(n_example_sets))
            if (instruction, example_set) not in known:
                known[instruction, example_set] = objective(instruction, example_set)
            value = known[instruction, example_set]
            with quiet_optuna():
                # TPE ignores a failed trial and would draw it again, so it counts as the worst.
                study.tell(trial, -np.inf if value is None else value)
        after_draw()


def _spread_pairs(n_instructions: int, n_example_sets: int, seed: int) -> list[tuple[int, int]]:
    """Every pair once, in a random order that uses each example set before it repeats one."""
    random = np.random.default_rng(seed)
    instructions = random.permutation(n_instructions).tolist()
    example_sets = random.permutation(n_example_sets).tolist()
    return [
        (instructions[(lap + place) % n_instructions], example_set)
        for lap in range(n_instructions)
        for place, example_set in enumerate(example_sets)
    ]


@contextmanager
def quiet_optuna() -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(verbosity)
