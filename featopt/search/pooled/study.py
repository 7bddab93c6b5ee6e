"""The one Optuna study of a pooled search: which source to try next, and with which instruction."""

import math
from collections import Counter
from collections.abc import Sequence

import optuna

from featopt.search.tpe import quiet_optuna


class Study:
    def __init__(self, sources: Sequence[str], seed: int) -> None:
        self._sources, self._tried = list(sources), Counter[str]()
        self._latest = dict.fromkeys(sources, math.inf)  # objectives
        self._n_instructions = 0
        with quiet_optuna():
            self._study = optuna.create_study(
                direction="maximize",
                sampler=optuna.samplers.TPESampler(seed=seed, n_startup_trials=0),
            )

    def ask(self, open_sources: Sequence[str], n_instructions: int) -> tuple[str, int]:
        """The source whose latest trial added most, and a new instruction or else TPE's choice.

        TPE does not pick the source. It counts all but the best tenth of the trials against their
        source, and so turns away from the one that has been of most use.
        """
        source = max(open_sources, key=lambda each: (self._latest[each], -self._tried[each]))
        self._tried[source] += 1
        is_new, self._n_instructions = n_instructions > self._n_instructions, n_instructions
        self._study.enqueue_trial(
            {"source": source} | ({"instruction": n_instructions - 1} if is_new else {})
        )
        self._trial = self._study.ask()
        self._trial.suggest_categorical("source", self._sources)
        return source, self._trial.suggest_int("instruction", 0, n_instructions - 1)

    def tell(self, objective: float | None) -> None:
        """TPE would draw a failed trial again, so it counts as adding nothing."""
        self._latest[self._trial.params["source"]] = objective or 0
        with quiet_optuna():
            self._study.tell(self._trial, objective or 0)
