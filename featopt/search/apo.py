"""Dataset-level prompt optimisation: Algorithm 2 of Cosma et al."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field

from featopt.data.holdout import HOLDOUT_ROWS
from featopt.data.splits import RowPlan, Splits
from featopt.errors import BadReplyError, ModelError
from featopt.features.feature import Feature
from featopt.modules import FeatureProposer, ReflectiveProposer
from featopt.runtime import progress
from featopt.runtime.budget import Stop, current_meter
from featopt.runtime.cost import Workload
from featopt.search.base import Discovery, Method, Problem, Trial, by_effort, from_effort
from featopt.search.tpe import search_pairs
from featopt.search.trial_scoring import TrialScorer
from featopt.targets.labels import Label


class APO(Method, frozen=True):
    """Settings of `method="apo"`, the method of Cosma et al.

    A setting that you leave out follows the effort. Four numbers in brackets are its values at
    quick, standard, thorough and paper. `holdout_rows`, `reasoning_chars`, `windows`, the encoder
    and each role's model and thinking are settings too, with the meanings that `Pooled` gives.

    It departs from the paper in these ways:

    - Each quality of a feature is marked 0, 0.5 or 1, and a leak gets 0. The paper has no scale.
    - The summary of the data is computed, and not written by a model.
    - The select rows are drawn evenly from the classes, and the regression weighs them equally.
    - What the paper calls coverage is `entropy` in a result's tables.
    - Performance feedback is not written during the TPE search, which never reads it.
    - TPE starts with distinct random draws, for a third of the trials (2 to 10).
    - A numeric label uses ridge regression, and is split by its quartiles.

    Attributes:
        n_features: The most features in a list (5, 10, 10, 10).
        example_sets: Sets of examples, the paper's N_d (2, 6, 16, 16).
        examples_per_set: The paper's l (8, 16, 16, 16).
        examples_per_class: Rows of each class from which the sets are drawn (16).
        feedback_rounds: Revisions of the instruction for each set, N_fb (1, 1, 2, 1).
        trials: Pairs of an instruction and a set that TPE draws, N_iter (3, 24, 128, 256).
        select_rows: The paper's annotation set (48, 256, 512, 512).
        fit_rows: Rows that fit the linear model (96, 1,000, 4,000, 512).
        cross_validate: Score by five folds, or else by one 80/20 split, as effort paper does.
        score_weight: The weight of the score against interpretability (0.75). The latter runs
            from 0 to 1, so a `scoring` on a much larger scale drowns it out.
        reading: "json" reads all features in one reply, and "probabilities" as `Pooled` does.
        feedback: "reflective", or "scalar" to show the reflection only the objective.
        interpretability: False optimises the score alone.
    """

    name: ClassVar[str] = "apo"
    efforts: ClassVar[Mapping[str, Mapping[str, Any]]] = by_effort(
        ("quick", "standard", "thorough", "paper"),
        n_features=(5, 10, 10, 10),
        example_sets=(2, 6, 16, 16),
        examples_per_set=(8, 16, 16, 16),
        feedback_rounds=(1, 1, 2, 1),
        trials=(3, 24, 128, 256),
        select_rows=(48, 256, 512, 512),
        fit_rows=(96, 1000, 4000, 512),
        holdout_rows=(*HOLDOUT_ROWS, HOLDOUT_ROWS[1]),
        cross_validate=(True, True, True, False),
        reasoning_chars=(300, 2000, 2000, 2000),
        windows=(1, 8, 8, 8),
    )

    reading: Literal["json", "probabilities"] = "json"
    examples_per_class: int = Field(16, ge=1)
    example_sets: int = from_effort(ge=1)
    examples_per_set: int = from_effort(ge=1)
    feedback_rounds: int = from_effort(ge=0)
    trials: int = from_effort(ge=1)
    cross_validate: bool = from_effort()
    feedback: Literal["reflective", "scalar"] = "reflective"
    interpretability: bool = True

    def row_plan(self, n_strata: int) -> RowPlan:
        propose_rows = self.examples_per_class * n_strata
        return RowPlan(propose_rows, self.select_rows, self.fit_rows, self.holdout_rows)

    def workload(self, splits: Splits, n_labels: int) -> Workload:
        reflections = self.example_sets * self.feedback_rounds
        pairs = self.example_sets * (self.example_sets if reflections else 1)
        # TPE draws some pairs again, and those cost nothing.
        trials, kept = reflections + 0.75 * min(self.trials, pairs), 0.75 * self.n_features
        reads = kept * ((trials - 1) * len(splits.select) + len(splits.fit))
        requests = trials * (1 + self.interpretability) + 2 * reflections
        return Workload(reads, kept, requests, 60 * self.examples_per_set + 200, 50 * kept + 80)

    def for_more_rounds(self, rounds: int) -> Self:
        more = {"example_sets": rounds * self.example_sets, "trials": rounds * self.trials}
        return self.model_copy(update=more)

    def search(self, problem: Problem) -> Discovery:
        return _Search(self, problem).run()


class _Search:
    def __init__(self, settings: APO, problem: Problem) -> None:
        self.settings, self.problem = settings, problem
        room = settings.n_features - len(problem.required)
        self.proposer = settings.student or FeatureProposer(
            (room + 1) // 2, room, settings.reasoning_chars, problem.needs_statements
        )
        self.proposer_role = settings.role("proposer", problem)
        self.reflector_role = settings.role("reflector", problem)
        self.evaluate = TrialScorer(
            problem.evaluator,
            problem.task,
            problem.select,
            scorer=settings.role("scorer", problem) if settings.interpretability else None,
            reviewer=self.reflector_role,
            score_weight=settings.score_weight,
            cross_validate=settings.cross_validate,
            reasoning_chars=settings.reasoning_chars,
        )
        earlier = problem.earlier or Discovery(
            features=[], instructions=[self.proposer.instruction], trials=[], rejected=[]
        )
        self.instructions, self.trials = list(earlier.instructions), list(earlier.trials)
        self.rejected, self.first_set = list(earlier.rejected), len(earlier.example_sets)
        random = np.random.default_rng(problem.seed)
        self.example_sets = [
            random.permutation(len(problem.propose))[: settings.examples_per_set].tolist()
            for _ in range(self.first_set + settings.example_sets)
        ]

    def run(self) -> Discovery:
        settings, first = self.settings, self.first_set
        start = self._best_trial().instruction if self.trials else 0
        self.problem.best.so_far = self._so_far
        current_meter().reserve_for(settings.n_features)
        steps = settings.example_sets * settings.feedback_rounds + settings.trials
        with progress.counter(progress.SEARCHING, steps) as advance:
            refined = []
            for example_set in range(first, len(self.example_sets)):
                instruction = start
                for _ in range(settings.feedback_rounds):
                    instruction = self._reflect(self._try("reflection", instruction, example_set))
                    advance()
                refined.append(instruction)
            choices = sorted(set(refined))
            search_pairs(
                lambda choice, shown: self._try("search", choices[choice], first + shown).objective,
                len(choices),
                settings.example_sets,
                settings.trials,
                self.problem.seed,
                advance,
            )
        return self._discovery()

    def _so_far(self) -> Discovery | None:
        with suppress(Stop):
            if any(trial.objective is not None for trial in self.trials):
                return self._discovery()
        return None

    def _discovery(self) -> Discovery:
        best = self._best_trial()
        if failed := sum(trial.objective is None for trial in self.trials):
            self.problem.notes.append(
                f"{failed} of {len(self.trials)} trials failed on a bad reply."
            )
        return Discovery(
            # An earlier search's winner may be from before the user's edits.
            features=self._with_required(best.features),
            instruction=self.instructions[best.instruction],
            examples=self._examples(best.example_set),
            example_sets=self.example_sets,
            instructions=self.instructions,
            trials=self.trials,
            rejected=list(dict.fromkeys(self.rejected)),
        )

    def _try(self, stage: str, instruction: int, example_set: int) -> Trial:
        current_meter().start_trial()
        # A pair that was scored for a reflection can be drawn again by the search.
        pair = {"stage": stage, "instruction": instruction, "example_set": example_set}
        for earlier in self.trials if stage == "search" else ():
            if earlier.pair == (instruction, example_set) and not earlier.failure:
                self.trials.append(earlier.model_copy(update=pair))
                return self.trials[-1]
        outcome: dict[str, Any] = {}
        try:
            features = outcome["features"] = self._propose(instruction, example_set)
            # Only a reflection reads the feedback, so the search does not pay for it.
            wants_feedback = stage == "reflection" and self.settings.feedback == "reflective"
            outcome |= self.evaluate(features, wants_feedback)
        except BadReplyError as error:
            outcome["failure"] = str(error)
        self.trials.append(Trial.model_validate(pair | outcome))
        if "objective" in outcome:
            progress.show_best([each.description for each in self._best_trial().features])
        return self.trials[-1]

    def _propose(self, instruction: int, example_set: int) -> list[Feature]:
        progress.show_activity("proposing")
        problem = self.problem
        with self.proposer_role.active():
            proposal = self.proposer.with_instruction(self.instructions[instruction])(
                task=problem.task,
                examples=self._examples(example_set),
                seed=problem.sampling_seed(len(self.trials)),
            )
        self.rejected += proposal.rejected
        if not (features := self._with_required(proposal.features)):
            raise BadReplyError("None of the proposed features was valid.")
        return features

    def _with_required(self, proposed: list[Feature]) -> list[Feature]:
        required = self.problem.required
        taken = {feature.name for feature in required}
        others = self.problem.exclusions(
            [x for x in proposed if x.name not in taken], self.rejected
        )
        return (required + others)[: self.settings.n_features]

    def _examples(self, example_set: int) -> list[tuple[str, Label]]:
        return self.problem.propose.take(self.example_sets[example_set]).examples

    def _reflect(self, trial: Trial) -> int:
        """The place of the revised instruction; the same one again if there is no revision."""
        if trial.objective is None:
            return trial.instruction
        progress.show_activity("reflecting")
        try:
            with self.reflector_role.active():
                revised = ReflectiveProposer(self.settings.reasoning_chars)(
                    data_summary=self.problem.spec.data_summary,
                    examples=self._examples(trial.example_set),
                    current_instruction=self.instructions[trial.instruction],
                    score=trial.objective,
                    feedback=trial.feedback,
                ).new_instruction.strip()
        except BadReplyError as error:
            self.problem.notes.append(f"A reflection failed and changed nothing. {error}")
            return trial.instruction
        if revised not in self.instructions:
            self.instructions.append(revised)
        return self.instructions.index(revised)

    def _best_trial(self) -> Trial:
        scored = [trial for trial in self.trials if trial.objective is not None]
        if not scored:
            raise ModelError(
                f"No trial gave usable features. The last failure: {self.trials[-1].failure} "
                "Try a larger model, or a server that enforces JSON schemas."
            )
        # As published, the winner comes from the search; a reflection's trial is the last resort.
        return max(scored, key=lambda trial: (trial.stage == "search", trial.objective))
