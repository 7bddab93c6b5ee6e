"""The pooled search: rounds of trials that feed one pool, with a reflection between rounds."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from featopt.data.task import FEW_LABELS
from featopt.errors import BadReplyError, ModelError
from featopt.features.encoding import is_scored
from featopt.features.feature import Feature, Rejection
from featopt.modules import FeatureProposer, InterpretabilityScorer
from featopt.modules.interpretability import Rating
from featopt.modules.prompting import instruction
from featopt.readers.entailment import EntailmentReader
from featopt.runtime import progress
from featopt.runtime.budget import Stop, current_meter
from featopt.search.base import Discovery, Problem, Trial
from featopt.search.pooled import proposing
from featopt.search.pooled.example_sets import ExampleSet, ExampleSets
from featopt.search.pooled.final_selection import caveats, final_selection
from featopt.search.pooled.leak_gate import LeakGate, cached_judge, restate_labels
from featopt.search.pooled.parameters import PooledParameters
from featopt.search.pooled.pool import Candidate, Pool
from featopt.search.pooled.reflection import feedback_on, revised_instruction
from featopt.search.pooled.selection import predictive_statistics
from featopt.search.tpe import search_pairs

_UNIFORM_SET_SIZE = 16
_MIN_CODE_CHARS = 600


class PooledSearch:
    def __init__(self, settings: PooledParameters, problem: Problem) -> None:
        # Candidates are read in draft. Only the finalists are worth the whole reader.
        self.settings, self.problem, self.in_full = settings, problem.drafted, problem
        problem = self.problem
        self.proposer_role = settings.role("proposer", problem)
        self.reflector_role = settings.role("reflector", problem)
        self.proposer = FeatureProposer(
            reasoning_chars=settings.reasoning_chars, statements_only=problem.needs_statements
        )
        self.scorer_role, self.scorer_feedback = settings.role("scorer", problem), ""
        judge = problem.evaluator.judge
        rate = self._rate if settings.rate_features or judge is None else None
        labelling = (problem.spec.question, problem.spec.label_wordings)
        restated = restate_labels(self.scorer_role, *labelling) if judge else []
        self.gate = LeakGate(*labelling, cached_judge(judge) if judge else None, rate, restated)
        second_reader = None
        # A chat model may well read better than the judge does, so only its peers are checked.
        if judge and problem.needs_statements:
            second_reader = problem.values.beside(EntailmentReader(judge, settings.windows))
        self.pool = Pool(problem, self.gate, settings.screen_rows, second_reader)
        self.sources = ExampleSets(problem.propose, problem.embed, problem.seed)
        self.guidance, self.student = instruction("pooled_guidance"), settings.student
        self.instructions = [self.student.instruction if self.student else self.guidance]
        self.example_sets: list[ExampleSet] = []
        self.trials: list[Trial] = []
        self.chosen: list[Feature] = []
        self.statistics: list[Feature] = []
        self.unwanted_statistics: list[Rejection] = []

    def run(self) -> Discovery:
        settings, earlier = self.settings, self.problem.earlier
        self.problem.best.so_far = self._so_far
        steps = settings.rounds * (settings.trials + 1) + (0 if earlier else settings.personas)
        with progress.counter("Searching", steps) as advance:
            # Screened first, since that takes reads, and a budget may leave none at the end.
            statistics = predictive_statistics(self.problem, settings.text_statistics)
            self.statistics = self.problem.exclusions(statistics, self.unwanted_statistics)
            if earlier:
                self._warm_start(earlier)
            else:
                self._seed_pool()
            for _ in range(settings.rounds):
                if self.trials:
                    current_meter().check_trials()
                    if settings.reflect:
                        self._reflect(self.chosen)
                    self._offer_opposites()
                self._search_round(self._errors(self.chosen), advance)
                self.chosen = self.pool.choose(settings.n_features)
                progress.show_best([each.description for each in self.chosen])
                advance()
        chosen = self._final(self.chosen)
        if not chosen:
            reasons = [trial.failure for trial in self.trials if trial.failure]
            reasons += [f"{each.name}: {each.reason}" for each in self.pool.rejected]
            raise ModelError(
                f"No usable feature was found ({'; '.join(reasons[:3]) or 'none was proposed'}). "
                "Try more rows, a higher effort or a larger model."
            )
        return self._noted(chosen)

    def _so_far(self) -> Discovery | None:
        if not self.pool.members:
            return None
        most = self.settings.n_features
        try:
            chosen, is_checked = self.pool.choose(most), True
        except Stop:
            chosen, is_checked = self.chosen, bool(self.chosen)
        try:
            chosen = chosen or self.pool.choose_on_screening_rows(most)
        except Stop:
            return None
        try:
            chosen = self._final(chosen)
        except Stop:
            chosen = self._final(chosen, may_read=False)
        if not is_checked:
            self.problem.notes.append(
                f"These features were chosen on {len(self.pool.screening_rows)} rows, and no "
                "second model checked them."
            )
        return self._noted(chosen)

    def _final(self, chosen: list[Feature], may_read: bool = True) -> list[Feature]:
        self.pool.rejected += [x for x in self.unwanted_statistics if x not in self.pool.rejected]
        most = self.settings.n_features
        return final_selection(self.in_full, self.pool, chosen, self.statistics, most, may_read)

    def _noted(self, chosen: list[Feature]) -> Discovery:
        self.problem.notes.extend(caveats(self.problem.spec, self.pool, self.trials, chosen))
        return self.discovery(chosen, self.statistics)

    def discovery(self, chosen: list[Feature], statistics: list[Feature]) -> Discovery:
        best = self._best_trial() if self.trials else Trial(stage="")
        shown = self.example_sets[best.example_set].rows if self.trials else []
        return Discovery(
            features=chosen,
            candidates=self.pool.members + statistics,
            instruction=self.instructions[best.instruction],
            examples=self.problem.propose.take(shown).examples,
            instructions=self.instructions,
            example_sets=[each.rows for each in self.example_sets],
            trials=self.trials,
            rejected=self.pool.rejected,
        )

    def _warm_start(self, earlier: Discovery) -> None:
        """Go on from a finished search."""
        self.instructions, self.trials = list(earlier.instructions), list(earlier.trials)
        self.example_sets = [ExampleSet(rows, []) for rows in earlier.example_sets]
        self.sources.skip(earlier.example_sets)
        self.pool.warm_start(earlier)
        progress.show_best([each.description for each in earlier.features])
        self.chosen = earlier.features
        self._reserve_for_pool()

    def _reserve_for_pool(self) -> None:
        count = len(self.problem.required) + len(self.pool.members)
        current_meter().reserve_for(min(count, self.settings.n_features))

    def _seed_pool(self) -> None:
        """With what needs no example set: memory, and model-written code."""
        settings, problem = self.settings, self.problem
        try:
            self.pool.offer(proposing.recall_features(problem))
            if settings.code_tools:
                chars = max(settings.reasoning_chars, _MIN_CODE_CHARS)
                written, failed = proposing.write_code(
                    problem, self.proposer_role, settings.code_tools, chars
                )
                self.pool.rejected += failed
                self.pool.offer(written)
        except BadReplyError as error:
            problem.notes.append(f"Some remembered or code features were not tried. {error}")

    def _offer_opposites(self) -> None:
        progress.show_activity("proposing")
        narrow = [x for x in self.chosen if is_scored(x) and x not in self.pool.broad]
        with suppress(BadReplyError):
            self.pool.offer(
                proposing.state_opposites(self.proposer_role, narrow[: self.settings.opposites])
            )

    def _search_round(self, errors: np.ndarray | None, advance: Callable[[], None]) -> None:
        number = 1 + len({trial.stage for trial in self.trials})
        settings, first = self.settings, len(self.example_sets)
        mined = self.sources.mined(settings.mined_sets, settings.patterns_per_set, errors)
        # Where statistics find too little, the model's own ideas fill the gap.
        n_uniform = max(1 - len(mined), settings.uniform_sets + settings.mined_sets - len(mined))
        self.example_sets += mined + self.sources.uniform(n_uniform, _UNIFORM_SET_SIZE)
        n_trials = settings.trials
        if number == 1:
            has_few_labels = len(self.problem.spec.label_wordings) <= FEW_LABELS
            can_list = settings.signs_per_label and has_few_labels and not self.student
            self.example_sets += [ExampleSet(rows=[], patterns=[])] if can_list else []
            for persona in self.problem.personas(self.proposer_role, settings.personas):
                rows = [] if can_list else self.sources.uniform(1, _UNIFORM_SET_SIZE)[0].rows
                self.example_sets.append(ExampleSet(rows, [], persona))
            n_trials += settings.personas
        n_sets = len(self.example_sets) - first
        # A study's choices cannot grow, so each round has its own. Its start-up draws try each
        # example set once, since a set that is never tried adds nothing to the pool.
        search_pairs(
            lambda choice, shown: self.try_pair(f"round {number}", choice, first + shown).objective,
            len(self.instructions),
            n_sets,
            n_trials,
            self.problem.sampling_seed(len(self.trials)),
            advance,
            n_random=n_sets,
            redraw_repeats=True,
        )

    def try_pair(self, stage: str, choice: int, example_set: int) -> Trial:
        current_meter().start_trial()
        outcome: dict[str, Any] = {}
        try:
            admitted = self.pool.offer(self._candidates(choice, self.example_sets[example_set]))
            if admitted:
                score = self.problem.evaluator.cross_validated(admitted, self.pool.screening_rows)
                weight = self.settings.score_weight
                interpretability = self.gate.interpretability(admitted)
                outcome = {
                    "features": admitted,
                    "score": score,
                    "interpretability": interpretability,
                    "objective": weight * score + (1 - weight) * interpretability,
                }
        except BadReplyError as error:
            outcome = {"failure": str(error)}
        trial = Trial(stage=stage, instruction=choice, example_set=example_set, **outcome)
        self.trials.append(trial)
        self._reserve_for_pool()
        return trial

    def _candidates(self, choice: int, shown: ExampleSet) -> list[Candidate]:
        progress.show_activity("proposing")
        problem, role, guidance = self.problem, self.proposer_role, self.instructions[choice]
        if shown.persona:
            guidance += f"\nTake the view of this expert: {shown.persona}"
        seed = problem.sampling_seed(len(self.trials))
        if self.student:
            # Named patterns still join the pool, but only the student's features score its trial.
            with suppress(BadReplyError):
                self.pool.offer(proposing.name_patterns(problem, role, self.guidance, shown))
            proposer = self.student.with_instruction(guidance)
            return proposing.propose_freely(problem, role, proposer, shown, seed)
        if shown.patterns:
            return proposing.name_patterns(problem, role, guidance, shown)
        if not shown.rows:
            return proposing.recall_signs(problem, role, guidance, self.settings.signs_per_label)
        proposer = self.proposer.with_instruction(f"{self.proposer.instruction}\n{guidance}")
        return proposing.propose_freely(problem, role, proposer, shown, seed)

    def _rate(self, features: Sequence[Feature]) -> dict[str, Rating]:
        with self.scorer_role.active():
            scorer = InterpretabilityScorer(self.settings.reasoning_chars)
            rated = scorer(task=self.problem.task, features=features)
        self.scorer_feedback = rated.feedback
        return rated.ratings

    def _errors(self, chosen: list[Feature]) -> np.ndarray | None:
        """A mask of the propose rows, among the first `error_rows`, that the model gets wrong."""
        if not chosen or not self.settings.error_rows:
            return None
        propose = self.problem.propose
        rows = propose.take(range(min(self.settings.error_rows, len(propose))))
        values = self.problem.evaluator.inputs(chosen, rows.texts, cut_on=self.problem.select.texts)
        outputs = self.problem.evaluator.fit(chosen, self.problem.select).outputs(values)
        errors = np.zeros(len(propose), dtype=bool)
        errors[: len(rows)] = rows.target.errors(rows.targets, outputs)
        return errors

    def _reflect(self, chosen: list[Feature]) -> None:
        progress.show_activity("reflecting")
        problem = self.problem
        chars = self.settings.reasoning_chars
        score = self._best_trial().objective
        try:
            with self.reflector_role.active():
                feedback = feedback_on(problem, chosen, self.pool.rejected, chars)
                feedback.append(self.scorer_feedback)
                best = self.discovery(chosen, [])
                revised = revised_instruction(problem, best, score or 0, feedback, chars)
        except BadReplyError as error:
            problem.notes.append(f"A reflection failed and changed nothing. {error}")
            return
        if revised not in self.instructions:
            self.instructions.append(revised)

    def _best_trial(self) -> Trial:
        return max(self.trials, key=lambda x: -np.inf if x.objective is None else x.objective)
