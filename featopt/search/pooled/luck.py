"""How high a group of rows scores by luck, as told by shuffling the texts."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csc_array, csr_array

FALSE_DISCOVERIES = 0.05


def bars_of_luck(
    score: Callable[[csr_array], np.ndarray], holds: csc_array, shuffles: int, seed: int
) -> np.ndarray:
    """For a list of one, of two and so on: the score that lucky columns pass so seldom that they
    would make up no more than `FALSE_DISCOVERIES` of the list."""
    random, rows = np.random.default_rng(seed), csr_array(holds)
    scores = [score(rows[random.permutation(rows.shape[0])]) for _ in range(shuffles)]
    allowed = FALSE_DISCOVERIES * shuffles * np.arange(1, rows.shape[1] + 1)
    return np.sort(np.concatenate(scores))[::-1][allowed.round().astype(int) - 1] + 1e-6
