"""The pooled search: rounds of trials that feed one pool, with a reflection between rounds."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from featopt.errors import BadReplyError, NoFeatureError
from featopt.features.feature import Feature
from featopt.modules import InterpretabilityScorer
from featopt.modules.interpretability import Rating
from featopt.modules.prompting import instruction
from featopt.runtime import progress
from featopt.runtime.budget import Stop, current_meter
from featopt.search.base import Discovery, Problem, Trial
from featopt.search.pooled.admission import UNGROUNDED, paraphrase_among
from featopt.search.pooled.exact_first import exact_features
from featopt.search.pooled.final_selection import caveats, final_selection, key_words_beside
from featopt.search.pooled.leak_gate import LeakGate, cached_judge, restate_labels
from featopt.search.pooled.mining import Miner
from featopt.search.pooled.parameters import PooledParameters
from featopt.search.pooled.pool import Pool
from featopt.search.pooled.reflection import revised_instruction
from featopt.search.pooled.selection import Selector
from featopt.search.pooled.sources.base import Brief, Source
from featopt.search.pooled.sources.choose import sources_for
from featopt.search.pooled.sources.patterns import MinedPatterns, Renamings
from featopt.search.pooled.sources.revisions import Revisions
from featopt.search.pooled.sources.seeds import recall_features, write_code
from featopt.search.pooled.stability import stability_of
from featopt.search.pooled.standings import standings_of
from featopt.search.pooled.study import Study
from featopt.search.pooled.training_rows import TrainingRows, searched_rows

_MIN_CODE_CHARS = 600
_UNEXPLAINED_SHOWN = 6
_TRIALS_TO_RUN_DRY = 2  # for a source that reworks the list, once nothing is left to mine
READS_PER_PROPOSAL = 1000  # what a trial's requests cost, in reads of a passage


class PooledSearch:
    def __init__(self, settings: PooledParameters, problem: Problem) -> None:
        problem = replace(problem, propose=searched_rows(problem))
        self.exact = exact_features(problem, settings)
        if self.exact:  # from here on they are kept as the user's own features are
            required = {"required": problem.required + self.exact}
            problem = replace(problem, spec=problem.spec.model_copy(update=required))
        # Candidates are read in draft. Only the finalists are worth the whole reader.
        self.settings, self.problem, self.in_full = settings, problem.drafted, problem
        problem = self.problem
        self.scorer_role, self.scorer_feedback = settings.role("scorer", problem), ""
        judge = problem.evaluator.judge
        rate = self._rate if settings.rate_features or judge is None else None
        labelling = (problem.spec.question, problem.spec.label_wordings)
        restated = restate_labels(self.scorer_role, *labelling) if judge else []
        self.gate = LeakGate(
            *labelling, cached_judge(judge) if judge else None, rate, restated, problem.embed
        )
        progress.show_activity("mining patterns")
        rows = TrainingRows(problem)
        miner = Miner(rows.passages, problem.select.target.classes, problem.seed)
        earlier = problem.earlier or Discovery(features=[], trials=[], rejected=[])
        # A result that was cut short has kept only its first rows.
        self.example_sets = [[x for x in own if x < len(rows.data)] for own in earlier.example_sets]
        for shown in self.example_sets:
            miner.skip(shown)
        bars = miner.bars(rows.labels, problem.seed)
        self.pool = Pool(self.in_full, settings, self.gate, rows, bars)
        self.rejected = self.pool.admission.rejected
        *self.sources, self.examples = sources_for(settings, problem, miner, self.rejected)
        self.guidance = instruction("pooled_guidance")
        first = settings.student.instruction if settings.student else self.guidance
        self.instructions = list(earlier.instructions) if problem.earlier else [first]
        self.trials = list(earlier.trials)
        names = [each.name for each in (*self.sources, self.examples)]
        self.study = Study(names, problem.sampling_seed(len(self.trials)))
        self.read_on_select_rows = list(earlier.features)
        self.statistics: list[Feature] = []

    def run(self) -> Discovery:
        settings, problem = self.settings, self.problem
        problem.best.so_far = lambda: problem.earlier
        with progress.counter(progress.SEARCHING, settings.rounds * settings.trials) as advance:
            # Screened first, since that takes reads, and a budget may leave none at the end.
            self.statistics = self.exact + self.pool.predictive_statistics()
            self.pool.start(problem.earlier)
            problem.best.so_far = self._so_far
            if not problem.earlier:
                self._seed_pool()
            self._show_list()
            for later in reversed(range(settings.rounds)):
                if self.trials and settings.reflect:
                    current_meter().check_trials()
                    self._reflect()
                self._search_round(advance, later * settings.trials)
                self.pool.settle()
                self._show_list()
                # The final model needs these anyway, and one that is cut short can do with them.
                # It reads a shortlisted feature in few texts, so those get only the first rows.
                count = settings.screen_rows if problem.shortlists(self.pool.chosen) else None
                problem.values.table(problem.select.texts[:count], self.pool.chosen)
                self.read_on_select_rows = self.pool.chosen
        if not (self.pool.members or self.statistics or problem.required):
            reasons = [trial.failure for trial in self.trials if trial.failure]
            reasons += [f"{each.name}: {each.reason}" for each in self.rejected]
            raise NoFeatureError(
                f"No usable feature was found ({'; '.join(reasons[:3]) or 'none was proposed'}). "
                "Try more rows, a higher effort or a larger model."
            )
        return self._discovery(*self._final())

    def _so_far(self) -> Discovery | None:
        pool, problem = self.pool, self.problem
        pool.choose_unchecked()
        if len(chosen := pool.chosen) == len(problem.required) and not self.statistics:
            return problem.earlier
        with suppress(Stop):
            return self._discovery(*self._final())
        try:
            problem.values.table(problem.select.texts, chosen)
        except Stop:
            chosen = self.read_on_select_rows or chosen
        selector = pool.selector
        return self._discovery(selector.choose(chosen, self.statistics, pool.places), selector)

    def _final(self) -> tuple[list[Feature], Selector]:
        finalists = self.pool.chosen[len(self.problem.required) :] + self.statistics
        return final_selection(self.in_full, self.pool, finalists)

    def _discovery(self, chosen: list[Feature], selector: Selector) -> Discovery:
        pool, problem = self.pool, self.problem
        problem.notes.extend(caveats(problem.spec, pool, self.trials, chosen))
        for feature, fault in pool.unconfirmed.items():
            if feature not in chosen:
                pool.admission.passes(feature, fault)
        words = {}
        if self.settings.key_words and len(chosen) < self.settings.n_features:
            words = key_words_beside(self.in_full, pool, chosen, self.settings.n_features)
        kept = [x for x in self.rejected if x.reason != UNGROUNDED or x.feature not in pool.members]
        rejected = {each.feature for each in kept}
        candidates = [each for each in pool.members + self.statistics if each not in rejected]
        groups = pool.rows.data.group_ids
        resampling = (pool.selector, pool.places, groups, problem.seed)
        stability = stability_of(chosen, problem.required, candidates, *resampling)
        if self.exact:
            stability |= stability_of(self.exact, [], self.exact, *resampling)
        best = self._best_trial()
        shown = self.example_sets[best.example_set] if self.trials else []
        return Discovery(
            features=[*chosen, *words],
            candidates=[*candidates, *words],
            instruction=self.instructions[best.instruction],
            examples=problem.propose.take(shown).examples,
            instructions=self.instructions,
            example_sets=self.example_sets,
            trials=self.trials,
            rejected=list(dict.fromkeys(kept)),
            stability=stability | {feature.name: each for feature, each in words.items()},
            standings=standings_of(candidates, chosen, selector, problem, pool),
        )

    def _seed_pool(self) -> None:
        settings, problem = self.settings, self.problem
        try:
            self.pool.offer(recall_features(problem))
            if settings.code_tools:
                role = settings.role("proposer", problem)
                chars = max(settings.reasoning_chars, _MIN_CODE_CHARS)
                written, failed = write_code(problem, role, settings.code_tools, chars)
                self.rejected += failed
                self.pool.offer(written)
        except BadReplyError as error:
            problem.notes.append(f"Some remembered or code features were not tried. {error}")

    def _search_round(self, advance: Callable[[], None], n_later: int) -> None:
        stage, used = f"round {1 + len({trial.stage for trial in self.trials})}", Counter[str]()
        if self.settings.student:
            # The other sources still feed the pool, but only the student's trials are scored.
            for source in self.sources:
                if source.has_more(brief := self._brief(self.guidance)):
                    with suppress(BadReplyError):
                        self.pool.offer(source.propose(brief).candidates)
        for n_left in range(n_later + self.settings.trials, n_later, -1):
            if sources := self._open_sources(used, n_left):
                current_meter().start_trial()
                name, choice = self.study.ask(list(sources), len(self.instructions))
                used[name] += 1
                self.trials.append(trial := self._trial(stage, sources[name], choice))
                self.study.tell(trial.objective)
                self._show_list()
            advance()

    def _open_sources(self, used: Counter[str], n_left: int) -> dict[str, Source]:
        """Where the other sources have too little, the model's own ideas fill the gap."""
        settings, brief = self.settings, self._brief(self.guidance)
        found = {} if settings.student else {x.name: x for x in self.sources if x.has_more(brief)}
        is_ending = found and MinedPatterns.name not in found and not settings.uniform_sets
        progress.expect_steps(_TRIALS_TO_RUN_DRY * len(found) if is_ending else math.inf)
        if used[mined := MinedPatterns.name] >= settings.mined_sets:
            found.pop(mined, None)
        follow_ups = [x for x in (Renamings.name, Revisions.name) if x in found]
        if mined in found and len(self.trials) < settings.mined_sets:
            # A vague revision would hide causes from the miner, so that goes first.
            found = {mined: found[mined]}
        elif n_left <= len(follow_ups):
            # Else a feature that is listed late would keep its first name, and get no opposite.
            return {follow_ups[-n_left]: found[follow_ups[-n_left]]}
        has_gap = not found and len(self.pool.chosen) == len(self.problem.required)
        if settings.student or has_gap or used[self.examples.name] < settings.uniform_sets:
            found[self.examples.name] = self.examples
        return found

    def _trial(self, stage: str, source: Source, choice: int) -> Trial:
        pool, cost = self.pool, current_meter().cost
        before, reads = self._explained(), cost.reads
        self.example_sets.append([])
        place = len(self.example_sets) - 1
        trial = partial(
            Trial, stage=stage, source=source.name, instruction=choice, example_set=place
        )
        try:
            progress.show_activity("proposing")
            proposal = source.propose(self._brief(self.instructions[choice]))
            self.example_sets[place] = proposal.rows
            if len(pool.chosen) == len(self.problem.required):  # the checks load more models
                first = dict.fromkeys(each.feature.description for each in proposal.candidates)
                progress.show_best([f"{each} (not yet checked)" for each in first])
            pool.offer(proposal.candidates)
        except BadReplyError as error:
            return trial(failure=str(error))
        known = (paraphrase_among(each.feature, pool.members) for each in proposal.candidates)
        if not (features := list(dict.fromkeys(filter(None, known)))):
            return trial()
        score, rating = pool.score(features), self.gate.interpretability(features)
        weight, spent = self.settings.score_weight, 1 + (cost.reads - reads) / READS_PER_PROPOSAL
        objective = max(self._explained() - before, 0) * (weight + (1 - weight) * rating) / spent
        if self.settings.student:  # it is tuned to propose a good list alone, and not to fill gaps
            objective = weight * score + (1 - weight) * rating
        return trial(features=features, score=score, interpretability=rating, objective=objective)

    def _explained(self) -> float:
        return self.pool.selector.residual(self.pool.narrow).explained

    def _brief(self, guidance: str) -> Brief:
        pool = self.pool
        return Brief(
            guidance + self.problem.spec.steering,
            pool.narrow,
            pool.selector.residual(pool.narrow),
            pool.passages_found,
            pool.near_misses,
            self.problem.sampling_seed(len(self.trials)),
        )

    def _show_list(self) -> None:
        progress.show_best([each.description for each in self.pool.chosen])
        current_meter().reserve_for(min(len(self.pool.chosen) + 1, self.pool.places))

    def _rate(self, features: Sequence[Feature]) -> dict[str, Rating]:
        with self.scorer_role.active():
            scorer = InterpretabilityScorer(self.settings.reasoning_chars)
            rated = scorer(task=self.problem.task, features=features)
        self.scorer_feedback = rated.feedback
        return rated.ratings

    def _reflect(self) -> None:
        progress.show_activity("reflecting")
        problem, current = self.problem, self.instructions[self._best_trial().instruction]
        unexplained = problem.propose.take(
            self._brief(current).residual.worst_rows(_UNEXPLAINED_SHOWN)
        )
        try:
            with self.settings.role("reflector", problem).active():
                revised = revised_instruction(
                    problem,
                    current,
                    self.pool.chosen,
                    unexplained.examples,
                    self.rejected,
                    self.scorer_feedback,
                    self.settings.reasoning_chars,
                )
        except BadReplyError as error:
            problem.notes.append(f"A reflection failed and changed nothing. {error}")
            return
        if revised not in self.instructions:
            self.instructions.append(revised)

    def _best_trial(self) -> Trial:
        scored = [each for each in self.trials if each.objective is not None] or self.trials
        return max(scored, key=lambda each: each.objective or 0, default=Trial(stage=""))
