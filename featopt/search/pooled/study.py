"""The one Optuna study of a pooled search: which source to try next, and with which instruction."""

from collections import Counter
from collections.abc import Sequence

import optuna

from featopt.search.tpe import quiet_optuna


class Study:
    def __init__(self, sources: Sequence[str], seed: int) -> None:
        self._sources, self._tried = list(sources), Counter[str]()
        with quiet_optuna():
            self._study = optuna.create_study(
                direction="maximize",
                sampler=optuna.samplers.TPESampler(seed=seed, n_startup_trials=0),
                # Trials gain less as the list fills, so one cannot be judged against those before.
                pruner=optuna.pruners.ThresholdPruner(lower=1),
            )

    def ask(self, open_sources: Sequence[str], n_instructions: int) -> tuple[str, int]:
        """The sampler has its say once each of the `open_sources` has had a trial."""
        if all(self._tried[each] for each in open_sources):
            source, instruction = self._draw(n_instructions)
            if source in open_sources:
                return self._counted(source), instruction
            self._tell(state=optuna.trial.TrialState.FAIL)  # from which TPE learns nothing
        least_tried = min(open_sources, key=lambda each: self._tried[each])
        self._study.enqueue_trial({"source": least_tried, "instruction": n_instructions - 1})
        source, instruction = self._draw(n_instructions)
        return self._counted(source), instruction

    def should_prune(self, rung: int, promise: float) -> bool:
        self._trial.report(promise, rung)
        return self._trial.should_prune()

    def tell(self, objective: float | None) -> None:
        """TPE would draw a failed or pruned trial again, so either counts as adding nothing."""
        self._tell(values=objective or 0)

    def _draw(self, n_instructions: int) -> tuple[str, int]:
        self._trial = self._study.ask()
        source = self._trial.suggest_categorical("source", self._sources)
        return str(source), self._trial.suggest_int("instruction", 0, n_instructions - 1)

    def _counted(self, source: str) -> str:
        self._tried[source] += 1
        return source

    def _tell(self, **outcome: object) -> None:
        with quiet_optuna():
            self._study.tell(self._trial, **outcome)  # type: ignore[arg-type]
