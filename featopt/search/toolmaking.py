"""From hypotheses to features: a model writes a tool for each, tries it, and refines it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pydantic

from featopt.errors import PromptTooLongError
from featopt.features.feature import Feature, Rejection
from featopt.features.naming import name_for, unused_name
from featopt.features.rubric import anchors_of, rubric_levels
from featopt.modules.autoqual.tools import CodeWriter, RubricWriter, ToolChecker, ToolChooser
from featopt.modules.prompting import with_fitted_examples
from featopt.modules.role import Role
from featopt.readers.value_source import ValueSource
from featopt.runtime import progress

_MAX_MISSING = 0.2
_SHORT_REPLY_CHARS = 300


@dataclass
class _Draft:
    name: str
    description: str
    is_code: bool
    latest: Feature | None = None
    working: Feature | None = None  # the last version that ran, unless it lost all variety
    problem: str = ""


@dataclass(frozen=True)
class Toolmaker:
    """Each step goes to the model for all the hypotheses at once, so that it runs in batches."""

    writer: Role
    checker: Role | None  # None takes any tool that runs
    values: ValueSource
    texts: list[str]  # to try a tool on
    refinements: int
    tool_chars: int

    def make(
        self, hypotheses: Sequence[str], kinds: Sequence[str], taken_names: Iterable[str]
    ) -> tuple[list[Feature], list[Rejection]]:
        """The tools that run, and those that never did. `kinds` holds "code", "prompt" or both."""
        drafts, taken = list[_Draft](), set(taken_names)
        for words, is_code in zip(hypotheses, self._choose_code(hypotheses, kinds), strict=True):
            taken.add(name := unused_name(name_for(words), taken))
            drafts.append(_Draft(name, words, is_code))
        unfinished = drafts
        for attempt in range(self.refinements + 1):
            progress.show_activity("refining tools" if attempt else "writing tools")
            for draft, tool in zip(
                unfinished, self.writer.ask_each(self._write, unfinished), strict=True
            ):
                self._try(draft, tool)
            if attempt < self.refinements:
                self._check([draft for draft in unfinished if not draft.problem])
            unfinished = [draft for draft in unfinished if draft.problem]
        return [draft.working for draft in drafts if draft.working], [
            Rejection(name=draft.name, reason=draft.problem, feature=draft.latest)
            for draft in drafts
            if not draft.working
        ]

    def _choose_code(self, hypotheses: Sequence[str], kinds: Sequence[str]) -> list[bool]:
        if len(set(kinds)) == 1:
            return ["code" in kinds] * len(hypotheses)
        chooser = ToolChooser(_SHORT_REPLY_CHARS)
        chosen = self.writer.ask_each(lambda x: chooser(property=x).tool, hypotheses)
        return [tool == "CODE" for tool in chosen]

    def _write(self, draft: _Draft) -> Feature | None:
        named: dict[str, Any] = {"name": draft.name, "description": draft.description}
        try:
            reply = (CodeWriter if draft.is_code else RubricWriter)(self.tool_chars)(
                property=draft.description,
                earlier_attempt=_written(draft.latest) if draft.latest else "",
                problem=draft.problem,
            )
        except PromptTooLongError:
            if draft.latest is None:
                raise
            return draft.latest  # no room for a repair
        if draft.is_code:
            # A model that writes a regex's \b in JSON often forgets that there it is a backspace.
            return Feature(**named, type="float", code=reply.code.replace("\b", "\\b"))
        levels = rubric_levels({1: reply.at_1, 5: reply.at_5, 10: reply.at_10})
        try:
            return Feature(**named, type="int", extraction_prompt=reply.question, values=levels)
        except pydantic.ValidationError:  # two levels are described alike
            return None

    def _try(self, draft: _Draft, tool: Feature | None) -> None:
        if tool is None:
            draft.problem = "its tool was not written in a complete, valid reply"
            return
        draft.latest, draft.problem = tool, failure_of(tool, self.values, self.texts) or ""
        if not draft.problem:
            # A rare property may be in none of so few texts, so this only asks for another try.
            draft.problem = sameness_of(tool, self.values, self.texts) or ""
            if not (draft.problem and draft.working):
                draft.working = tool

    def _check(self, drafts: list[_Draft]) -> None:
        if self.checker is None:
            return
        progress.show_activity("checking tools")
        checker = ToolChecker(_SHORT_REPLY_CHARS)
        tools = [draft.working for draft in drafts if draft.working]
        table = self.values.table(self.texts, tools)

        def objection(tool: Feature) -> str:
            verdict = with_fitted_examples(
                list(zip(self.texts, table[tool.name].map("{:.3g}".format), strict=True)),
                lambda shown: checker(
                    property=tool.description, tool=_written(tool), values_and_texts=shown
                ),
                longest=self.tool_chars // 3,
            )
            return "" if verdict.is_sound else verdict.advice or "its values are not sound"

        for draft, found in zip(drafts, self.checker.ask_each(objection, tools), strict=True):
            draft.problem = found or ""


def failure_of(tool: Feature, values: ValueSource, texts: Sequence[str]) -> str | None:
    if tool.code:
        found = values.code.measurements(texts, tool, on_trial=True)
        errors = [each.error for each in found if each.error]
        was_stopped = any(np.isnan(each.value) and not each.error for each in found)
        has_failed = was_stopped or len(errors) > _MAX_MISSING * len(texts)
        return f"its code failed: {errors[-1]}" if has_failed else None
    missing = values.table(texts, [tool]).isna().any(axis=1).mean()
    return (
        f"the reader gave no rating for {missing:.0%} of the texts"
        if missing > _MAX_MISSING
        else None
    )


def sameness_of(tool: Feature, values: ValueSource, texts: Sequence[str]) -> str | None:
    distinct = np.unique(values.table(texts, [tool]).dropna().round(6))
    return "it gives one value for every text" if len(distinct) == 1 else None


def _written(tool: Feature) -> str:
    anchors = [f"{at}: {words}" for at, words in anchors_of(tool).items()]
    return tool.code or "\n".join([tool.question, *anchors])
