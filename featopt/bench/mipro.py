"""DSPy's MIPROv2 on the proposer, with feedback from one example at a time, as in Cosma et al."""

import io
import json
import logging
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, ClassVar, Literal

import dspy
from pydantic import Field

from featopt.bench.predictor import Predictor
from featopt.data.dataset import Dataset
from featopt.data.splits import RowPlan, Splits
from featopt.engines.connect import concurrency_of
from featopt.errors import BadReplyError, InputError, ModelError
from featopt.features.feature import Feature
from featopt.modules import Extractor, FeatureProposer, InterpretabilityScorer
from featopt.modules.adapter import SchemaAdapter
from featopt.modules.prompting import bounded_text, shorten, token_cap
from featopt.runtime import context, progress
from featopt.runtime.budget import current_meter
from featopt.runtime.cost import Workload
from featopt.search.base import Discovery, Method, Problem, Trial, by_effort, from_effort
from featopt.search.tpe import quiet_optuna

_MINIBATCH = 35
_LONGEST_TEXT = 2000


class MIPRO(Method, frozen=True):
    """Features are proposed from one text and read from it, and a predictor guesses its label from
    their values alone. The best proposer then sees one example set, and gives the final list."""

    name: ClassVar[str] = "mipro"
    needs_chat_reader: ClassVar[bool] = True
    roles: ClassVar[tuple[str, ...]] = ("proposer", "scorer")
    efforts: ClassVar[Mapping[str, Mapping[str, Any]]] = by_effort(
        ("quick", "standard", "thorough", "paper"),
        n_features=(5, 10, 10, 10),
        candidates=(2, 6, 16, 16),
        trials=(2, 24, 128, 256),
        demos=(1, 2, 4, 4),
        examples_per_set=(8, 16, 16, 16),
        select_rows=(12, 256, 512, 512),
        fit_rows=(96, 1000, 4000, 512),
        holdout_rows=(120, 1000, 4000, 1000),
        reasoning_chars=(300, 2000, 2000, 2000),
        windows=(1, 1, 1, 1),
    )

    reading: Literal["json"] = "json"
    examples_per_class: int = Field(16, ge=1)
    candidates: int = from_effort(ge=2)
    trials: int = from_effort(ge=1)
    demos: int = from_effort(ge=0)
    examples_per_set: int = from_effort(ge=1)
    interpretability: bool = False

    def row_plan(self, n_strata: int) -> RowPlan:
        propose_rows = self.examples_per_class * n_strata
        return RowPlan(propose_rows, self.select_rows, self.fit_rows, self.holdout_rows)

    def workload(self, splits: Splits, n_labels: int) -> Workload:
        examples = (self.trials + 1) * min(len(splits.select), _MINIBATCH)
        requests = examples * (3 + self.interpretability)
        return Workload(self.n_features * len(splits.fit), self.n_features, requests, 400, 200)

    def search(self, problem: Problem) -> Discovery:
        if problem.select.target.is_ordered:
            raise InputError("mipro counts right answers, so it needs classes, not a score.")
        return _Search(self, problem).run()


class _PerExample(dspy.Module):
    """Only the proposer is a parameter, so MIPROv2 leaves the other modules as they are."""

    def __init__(self, proposer: FeatureProposer, run: Callable[..., dspy.Prediction]) -> None:
        super().__init__()
        self.proposer = proposer
        self.run = lambda *given: run(*given)  # a bound method would be copied with its object

    def forward(self, text: str) -> dspy.Prediction:
        return self.run(self.proposer, text)


class _Search:
    def __init__(self, settings: MIPRO, problem: Problem) -> None:
        self.settings, self.problem, self.meter = settings, problem, current_meter()
        self.role, self.scorer = (settings.role(name, problem) for name in settings.roles)
        self.failure: ModelError | None = None
        self._counting = threading.Lock()

    def run(self) -> Discovery:
        settings, problem = self.settings, self.problem
        most = settings.n_features
        first = FeatureProposer((most + 1) // 2, most, settings.reasoning_chars)
        progress.show_activity("running MIPROv2")
        compiled = self._compile(_PerExample(first, self._try_on))
        if self.failure:
            raise self.failure
        # Each text led to features of its own, so one more proposal gives the set that is scored.
        shown = problem.propose.take(range(min(settings.examples_per_set, len(problem.propose))))
        with self.role.active():
            proposal = compiled.proposer(problem.task, shown.examples, problem.seed)
        if not proposal.features:
            raise ModelError("None of the optimised proposer's features was valid.")
        tried = compiled.mb_candidate_programs + compiled.candidate_programs
        return Discovery(
            features=proposal.features,
            instruction=compiled.proposer.instruction,
            instructions=[compiled.proposer.instruction],
            examples=shown.examples,
            trials=[Trial(stage="mipro", objective=each["score"] / 100) for each in tried],
            rejected=proposal.rejected,
        )

    def _compile(self, program: _PerExample) -> Any:
        settings, problem, lm = self.settings, self.problem, self.role.lm
        adapter = _BoundedAdapter(settings.reasoning_chars)
        with dspy.context(lm=lm, adapter=adapter), _quiet():
            optimizer = dspy.MIPROv2(
                metric=self._metric,
                auto=None,
                num_candidates=settings.candidates,
                max_bootstrapped_demos=settings.demos,
                max_labeled_demos=0,
                num_threads=concurrency_of(lm),
                seed=problem.seed,
            )
            return optimizer.compile(
                program,
                trainset=_as_examples(problem.propose),
                valset=_as_examples(problem.select),
                num_trials=min(settings.trials, self.meter.budget.trials or settings.trials),
                minibatch=len(problem.select) > _MINIBATCH,
                minibatch_size=_MINIBATCH,
                program_aware_proposer=False,  # it would describe this plumbing, not the task
            )

    def _try_on(self, proposer: FeatureProposer, text: str) -> dspy.Prediction:
        """Proposes features from one text, reads them, and guesses its label from their values."""
        if self.failure is None:
            try:
                with context.using(meter=self.meter):  # DSPy's threads do not inherit it
                    with self.role.active():
                        features = proposer(self.problem.task, [(text, "?")], 0).features
                    return self._guess(features, text)
            except BadReplyError:
                pass
            except ModelError as error:
                self.failure = error  # DSPy would score it as zero and go on
        return dspy.Prediction(target=None, interpretability=0.0)

    def _guess(self, features: list[Feature], text: str) -> dspy.Prediction:
        if not features:
            raise BadReplyError("None of the proposed features was valid.")
        task, rating = self.problem.task, 0.0
        with self._counting:
            self.meter.allow_reads(len(features))
            self.meter.cost.reads += len(features)
        with self.role.active():
            values = json.dumps(Extractor(features)(text).answers, ensure_ascii=False)
            target = Predictor(self.problem.select.target.classes)(task, values).target
        if self.settings.interpretability:
            with self.scorer.active():
                rating = InterpretabilityScorer(self.settings.reasoning_chars)(task, features).score
        return dspy.Prediction(target=target, interpretability=rating)

    def _metric(self, example: dspy.Example, guess: dspy.Prediction, trace: Any = None) -> float:
        is_right = float(guess.target == example.target)
        # With a trace, MIPROv2 is asking whether to keep this example as a demonstration.
        if trace is not None or not self.settings.interpretability:
            return is_right
        weight = self.settings.score_weight
        return weight * is_right + (1 - weight) * guess.interpretability


class _BoundedAdapter(SchemaAdapter):
    """For MIPROv2's own prompts, whose replies have no limit and would let a small model ramble."""

    def __init__(self, longest: int) -> None:
        super().__init__()
        self._longest = longest

    def __call__(
        self,
        lm: dspy.BaseLM,
        lm_kwargs: dict[str, Any],
        signature: dspy.SignatureMeta,
        demos: list[dict[str, Any]],
        inputs: dict[str, Any],
    ) -> list[dict[str, Any]]:
        for name in signature.output_fields:
            signature = signature.with_updated_fields(name, type_=bounded_text(self._longest))
        room = token_cap(2 * self._longest * len(signature.output_fields))
        return super().__call__(lm, lm_kwargs | {"max_tokens": room}, signature, demos, inputs)


def _as_examples(rows: Dataset) -> list[dspy.Example]:
    return [
        dspy.Example(text=shorten(text, _LONGEST_TEXT), label=label, target=int(target))
        .with_inputs("text")
        for (text, label), target in zip(rows.examples, rows.targets, strict=True)
    ]  # fmt: skip


@contextmanager
def _quiet() -> Iterator[None]:
    """MIPROv2 prints bars and logs, with the user's text in them."""
    logger = logging.getLogger("dspy")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with quiet_optuna(), redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            yield
    finally:
        logger.setLevel(level)
