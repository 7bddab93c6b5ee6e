"""Optuna's TPE over pairs of an instruction and an example set."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import optuna

_MOST_RANDOM_DRAWS = 10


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
    n_random = min(_MOST_RANDOM_DRAWS, max(2, n_draws // 3))
    known: dict[tuple[int, int], float | None] = {}
    with _quiet_optuna():
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=n_random)
        study = optuna.create_study(direction="maximize", sampler=sampler)
    # Drawn without replacement, so that none of them is wasted on a repeat.
    for pair in np.random.default_rng(seed).permutation(n_instructions * n_example_sets)[:n_random]:
        instruction, example_set = divmod(int(pair), n_example_sets)
        study.enqueue_trial({"instruction": instruction, "example_set": example_set})

    for _ in range(n_draws):
        trial = study.ask()
        instruction = trial.suggest_categorical("instruction", range(n_instructions))
        example_set = trial.suggest_categorical("example_set", range(n_example_sets))
        if (instruction, example_set) not in known:
            known[instruction, example_set] = objective(instruction, example_set)
        value = known[instruction, example_set]
        with _quiet_optuna():
            # TPE ignores a failed trial and would draw it again, so it counts as the worst.
            study.tell(trial, -np.inf if value is None else value)
        after_draw()


@contextmanager
def _quiet_optuna() -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(verbosity)
