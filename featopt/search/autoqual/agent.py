"""AutoQual's loop: hypothesise, make tools, search, and reflect on what the search found."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from featopt.errors import BadReplyError, ModelError, PromptTooLongError
from featopt.evaluation.association import ranks
from featopt.evaluation.information import mutual_information
from featopt.features.feature import Feature, Rejection
from featopt.modules.autoqual.hypotheses import SearchReflector
from featopt.modules.prompting import read_start_that_fits
from featopt.runtime import progress
from featopt.runtime.budget import Stop, current_meter
from featopt.search.autoqual.beam import beam_search
from featopt.search.autoqual.hypotheses import contrasts, first_hypotheses
from featopt.search.autoqual.parameters import AutoQualParameters
from featopt.search.base import Discovery, Problem, Trial
from featopt.search.interleave import interleave
from featopt.search.toolmaking import Toolmaker, failure_of, sameness_of
from featopt.search.wording import fresh_hypotheses, without_copies


class Agent:
    """Its working memory is `tried`, `scores`, `rejected` and `insights`."""

    def __init__(self, settings: AutoQualParameters, problem: Problem) -> None:
        self.settings, self.problem = settings, problem
        self.proposer = settings.role("proposer", problem)
        self.reflector = settings.role("reflector", problem)
        high, low, _, _ = next(contrasts(problem.propose, problem.seed))
        mixed = list(interleave(high, low))
        mixed += [row for row in range(len(problem.propose)) if row not in mixed]
        self.toolmaker = Toolmaker(
            writer=self.proposer,
            checker=settings.role("scorer", problem),
            values=problem.values,
            texts=problem.propose.take(mixed[: settings.validation_texts]).texts,
            refinements=settings.refinements,
            tool_chars=settings.reasoning_chars,
        )
        self.tried: list[str] = []
        self.scores: dict[Feature, float] = {}  # each candidate's own mutual information
        self.rejected: list[Rejection] = []
        self.insights: list[str] = []
        self.trials: list[Trial] = []

    def run(self) -> Discovery:
        settings, chosen = self.settings, list[Feature]()
        if earlier := self.problem.earlier:
            chosen = self._warm_start(earlier)
        self.problem.best.so_far = self._so_far
        rounds = range(1 if earlier else 0, settings.reflections + 1)
        with progress.counter(progress.SEARCHING, 2 * len(rounds)) as advance:
            for number in rounds:
                if number:
                    hypotheses = self._reflect(chosen)
                else:
                    hypotheses = first_hypotheses(settings, self.problem, self.proposer)
                advance()
                self._implement(hypotheses)
                chosen = self._search()
                progress.show_best([each.description for each in chosen])
                advance()
        if not chosen:
            reasons = "; ".join(f"{each.name}: {each.reason}" for each in self.rejected[:3])
            raise ModelError(
                f"No tool worked ({reasons or 'no hypothesis was proposed'}). Try a larger model."
            )
        if not self.scores:
            self.problem.notes.append("No tool worked; `rejected` gives the reasons.")
        return self._discovery(chosen)

    def _so_far(self) -> Discovery | None:
        with suppress(Stop):
            return self._discovery(self._best_beam()[0]) if self.scores else None
        return None

    def _discovery(self, chosen: list[Feature]) -> Discovery:
        return Discovery(
            features=chosen,
            candidates=list(self.scores),
            trials=self.trials,
            rejected=self.rejected,
        )

    def _warm_start(self, earlier: Discovery) -> list[Feature]:
        """Go on from a finished search. Returns its features."""
        self.trials, self.rejected = list(earlier.trials), list(earlier.rejected)
        self.insights = [trial.feedback for trial in self.trials if trial.stage == "reflection"]
        failed = filter(None, (each.feature for each in self.rejected))
        self.tried = [each.description for each in (*earlier.candidates, *failed)]
        taken = {each.name for each in self.problem.required}
        tools = [each for each in earlier.candidates if each.name not in taken]
        for tool in self.problem.exclusions(tools, self.rejected):
            self.scores[tool] = self._information(self._columns([tool]))
        return earlier.features

    def _implement(self, hypotheses: Sequence[str]) -> None:
        self.tried += hypotheses
        taken = [each.name for each in (*self.problem.required, *self.scores)]
        taken += [each.name for each in self.rejected]
        tools, failed = self.toolmaker.make(hypotheses, self.settings.tools, taken)
        self.rejected += failed
        tools = self.problem.exclusions(tools, self.rejected)
        for tool in tools:
            if fault := self._fault(tool):
                self.rejected.append(Rejection(name=tool.name, reason=fault, feature=tool))
            else:
                current_meter().start_trial()
                self.scores[tool] = self._information(self._columns([tool]))
                asked = sum(not each.code for each in (*self.problem.required, *self.scores))
                current_meter().reserve_for(min(asked, self.settings.n_features))
                self.trials.append(
                    Trial(stage="tool", features=[tool], objective=self.scores[tool])
                )

    def _fault(self, tool: Feature) -> str | None:
        checked = (tool, self.problem.values, self.problem.select.texts)
        if fault := failure_of(*checked) or sameness_of(*checked):
            return fault
        own = ranks(self._columns([tool]))
        for other in (*self.problem.required, *self.scores):
            if np.array_equal(own, ranks(self._columns([other])), equal_nan=True):
                return f"it orders the texts exactly as {other.name} does"
        return None

    def _search(self) -> list[Feature]:
        stage = f"beam search {1 + sum(x.stage.startswith('beam') for x in self.trials)}"
        chosen, information = self._best_beam()
        if chosen:
            current_meter().start_trial()
            score = self.problem.evaluator.cross_validated(chosen, self.problem.select)
            self.trials.append(
                Trial(stage=stage, features=chosen, score=score, objective=information)
            )
        return chosen

    def _best_beam(self) -> tuple[list[Feature], float]:
        progress.show_activity("beam search")
        required, candidates = self.problem.required, list(self.scores)
        kept, columns = self._columns(required), self._columns(candidates)
        places, information = beam_search(
            lambda members: self._information(np.hstack([kept, columns[:, sorted(members)]])),
            len(candidates),
            self.settings.beam_width,
            self.settings.n_features - len(required),
        )
        return required + [candidates[at] for at in places], information

    def _reflect(self, chosen: list[Feature]) -> list[str]:
        current_meter().start_trial()
        progress.show_activity("reflecting")
        reflector = SearchReflector(self.settings.ideas_per_prompt)
        try:
            with self.reflector.active():
                reply, _ = read_start_that_fits(
                    self._working_memory(chosen),
                    lambda shown: reflector(task=self.problem.task, working_memory=shown),
                )
        except (BadReplyError, PromptTooLongError) as error:
            self.problem.notes.append(f"A reflection failed and changed nothing. {error}")
            return []
        self.insights.append(reply.insight)
        self.trials.append(Trial(stage="reflection", feedback=reply.insight))
        if not (fresh := fresh_hypotheses(without_copies(reply.properties), self.tried)):
            self.problem.notes.append(f"Reflection {len(self.insights)} proposed nothing new.")
        return fresh

    def _working_memory(self, chosen: list[Feature]) -> str:
        ranked = sorted(self.scores, key=lambda each: -self.scores[each])
        lines = {each: f"{each.description} ({max(self.scores[each], 0):.3f})" for each in ranked}
        sections = {  # the end is cut if the prompt is too long
            "Chosen": [lines.get(each, each.description) for each in chosen],
            "Earlier insights": self.insights,
            "Tried, not chosen": [lines[each] for each in ranked if each not in chosen],
            "Could not be measured": [
                f"{each.feature.description if each.feature else each.name} ({each.reason})"
                for each in self.rejected
            ],
        }
        return "\n".join(
            "\n- ".join([f"{title}:", *items]) for title, items in sections.items() if items
        )

    def _columns(self, features: list[Feature]) -> np.ndarray:
        return self.problem.evaluator.inputs(features, self.problem.select.texts)

    def _information(self, columns: np.ndarray) -> float:
        select = self.problem.select
        return mutual_information(columns, select.targets, select.target.is_ordered)
