"""What `diagnose` returns."""

import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from featopt.data.columns import as_table, is_table
from featopt.data.fields import EMPTY, contents_of, quote
from featopt.data.sentences import Span
from featopt.data.texts import Record, as_texts
from featopt.evaluation.resampling import Figure
from featopt.features.statistics import is_of_style
from featopt.features.tool_use import step_in
from featopt.modules.prompting import shorten
from featopt.questions.evaluations import Layout, inputs_of, is_triple, outputs_of
from featopt.questions.feedback import with_feedback
from featopt.report.analysis import figure_columns, in_words
from featopt.report.reasons import Reason, points, reasons_of
from featopt.result import Result
from featopt.runtime import progress
from featopt.runtime.percent import percent
from featopt.runtime.terminal import printable
from featopt.store.versions import check_version
from featopt.targets.labels import is_missing

FORMAT_VERSION = 1
SIDES = (INPUT, OUTPUT) = ("input", "output")

_EXAMPLES, _QUOTED_CHARS, _WIDTH = 3, 160, 100
_Z_TO_CONFIRM, _FEWEST_HELD = 2.5, 5


@dataclass(frozen=True)
class Scale:
    """An example's outcome is its failure, from 0 to 1, or else the second program's lead."""

    outcomes: np.ndarray
    is_lead: bool
    ends: tuple[float, float]  # the worst and the best score

    @classmethod
    def of(cls, scores: np.ndarray, others: np.ndarray | None) -> Self:
        both = scores if others is None else np.r_[scores, others]
        worst, best = min(float(np.nanmin(both)), 0), max(float(np.nanmax(both)), 1)
        outcomes = (best if others is None else others) - scores
        return cls(outcomes / (best - worst), others is not None, (worst, best))

    @property
    def is_yes_or_no(self) -> bool:
        return not self.is_lead and set(self.outcomes[~np.isnan(self.outcomes)]) == {0, 1}


def kinds_of(result: Result) -> list[Reason]:
    """With figures that are of failing."""
    return reasons_of(result._record, result.classes.index("flagged") if result.classes else None)


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    """The kinds of example on which a program fails, or on which two programs differ.

    Attributes:
        results: The `featopt.Result` behind each side, "input" and "output". Its label "flagged"
            means a failure.
        notes: What was assumed, and what so many examples cannot show.
    """

    results: dict[str, Result]
    notes: list[str]
    _facts: dict[str, Any]  # JSON

    @classmethod
    def of(
        cls, results: dict[str, Result | None], scale: Scale, layout: Layout, notes: list[str]
    ) -> Self:
        known = scale.outcomes[~np.isnan(scale.outcomes)]
        facts = {
            "examples": len(known),
            "mean": float(known.mean()),
            "is_lead": scale.is_lead,
            "is_yes_or_no": scale.is_yes_or_no,
            "inputs": layout.inputs,
            "outputs": layout.outputs,
        }
        found = {side: result for side, result in results.items() if result}
        return cls(found, [*notes, *_limits(found.get(INPUT), scale, known)], facts)

    @property
    def inputs(self) -> pd.DataFrame:
        """The kinds of input that fail, the costliest first, as held-out examples confirm them.

        `share` is of all the examples. `failure_rate` is of the kind, and `other_rate` of the rest;
        for a graded score, both are the mean shortfall. `points` is what the score, out of 100,
        would gain if the kind failed no more than like examples do. Each has a 95% interval.

        For two programs the columns are `lead` and `other_lead`, the second's, and `points`.
        """
        return self._table([INPUT], is_listed=True)

    @property
    def outputs(self) -> pd.DataFrame:
        """Likewise, the kinds of output that fail more than their kinds of input explain."""
        return self._table([OUTPUT], is_listed=True)

    @property
    def unlisted(self) -> pd.DataFrame:
        """What else the searches found: it is unconfirmed, goes with passing, or is only style."""
        return self._table(SIDES, is_listed=False)

    def slices(self, examples: Any) -> dict[str, Any]:
        """The examples of each kind, by its name, to evaluate or to train on. This reads them all.

        Examples give the kinds of input. An evaluation, or a table with the outputs' columns, also
        gives the kinds of output. A table is sliced into tables, and all else into lists.
        """
        table = as_table(examples) if is_table(examples) else None
        given = getattr(examples, "results", examples)
        rows = list(given) if table is None else table.to_dict("records")
        own, said = rows, None
        if rows and all(map(is_triple, rows)):
            own, said = [row[0] for row in rows], [row[1] for row in rows]
        elif table is not None and (names := self._names("outputs")) and {*names} <= {*table}:
            said = rows
        return {
            kind.feature.name: [rows[at] for at in np.flatnonzero(x)] if table is None else table[x]
            for _, kind, x in self._masks(own, said)
        }

    def feedback_metric(self, metric: Callable[..., Any]) -> Callable[..., Any]:
        """Your metric for `dspy.GEPA`, whose feedback also names each example's failing kinds.

        Called as `dspy.Evaluate` and MIPROv2 call it, it gives just what your metric gives.
        """

        def findings(example: Any, prediction: Any) -> list[str]:
            with progress.display(verbose=False):
                masks = self._masks([example], [prediction])
                return [self._finding(side, kind) for side, kind, mask in masks if mask[0]]

        return with_feedback(metric, findings)

    def close(self) -> None:
        """Free the reader's model or stop its managed server. A later call starts it again."""
        for result in self.results.values():
            result.close()

    def __repr__(self) -> str:
        facts, lines = self._facts, list[str]()
        if facts["is_lead"]:
            lines.append(f"The second program leads by {facts['mean'] * 100:+.1f} points")
        else:
            verb = "fails" if facts["is_yes_or_no"] else "falls short of the best score by"
            lines.append(f"The program {verb} {percent(facts['mean'])}")
        lines[0] += f" {'of' if facts['is_yes_or_no'] else 'on'} {facts['examples']:,} examples."
        for side in (x for x in SIDES if x == INPUT or x in self.results):
            kinds = self._kinds(side, is_listed=True)
            verb = "on which the lead differs" if facts["is_lead"] else "that fail"
            lines.append(f"Kinds of {side} {verb}:{'' if kinds else ' none is confirmed.'}")
            for number, kind in enumerate(kinds, 1):
                marks = ", ".join(filter(None, [kind.feature.name, kind.mark]))
                lines += [f"  {number}. {kind.statement} ({marks})"]
                details = [
                    self._figures(kind),
                    *(f"e.g. {x}" for x in self._examples(side, kind)[:1]),
                ]
                lines += [textwrap.indent(textwrap.fill(x, _WIDTH - 5), " " * 5) for x in details]
        if len(unlisted := self.unlisted):
            lines.append(
                f"Number of unconfirmed or other findings, in `unlisted`: {len(unlisted)}."
            )
        return printable("\n".join([*lines, *(f"Note: {note}" for note in self.notes)]))

    def __getstate__(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **vars(self)}

    def __setstate__(self, stored: dict[str, Any]) -> None:
        check_version(stored.pop("format_version"), FORMAT_VERSION, "The pickled diagnosis")
        vars(self).update(stored)

    def _kinds(self, side: str, is_listed: bool) -> list[Reason]:
        def should_be_listed(kind: Reason) -> bool:
            if is_of_style(kind.feature.code):
                return False
            upper, lower = kind.rates
            # A kind with too few held-out examples has no effect.
            if not (kind.is_confirmed and upper and lower and kind.effect):
                return False
            return self._facts["is_lead"] or (upper.value > lower.value and kind.effect.value > 0)

        found = kinds_of(self.results[side]) if side in self.results else []
        return [each for each in found if should_be_listed(each) == is_listed]

    def _table(self, sides: Any, is_listed: bool) -> pd.DataFrame:
        own, rest = (
            ("lead", "other_lead") if self._facts["is_lead"] else ("failure_rate", "other_rate")
        )
        figures = ("share", own, rest, "points")
        rows = {
            kind.feature.name: {
                "statement": kind.statement,
                **figure_columns("share", kind.share),
                **figure_columns(own, kind.rates[0]),
                **figure_columns(rest, kind.rates[1]),
                **figure_columns(
                    "points", (x := kind.accounts_for) and x.mapped(lambda y: 100 * y)
                ),
                "examples": self._examples(side, kind),
                "mark": kind.mark,
            }
            for side in sides
            for kind in self._kinds(side, is_listed)
        }
        columns = ["statement", *(y for x in figures for y in figure_columns(x, None)), "examples"]
        index = pd.Index(list(rows), name="kind")
        return pd.DataFrame(list(rows.values()), index, [*columns, "mark"])

    def _figures(self, kind: Reason) -> str:
        upper, lower = (
            each or Figure(value=np.nan, interval=(np.nan, np.nan)) for each in kind.rates
        )
        share, cost = in_words(kind.share, after=" of examples"), kind.accounts_for
        if self._facts["is_lead"]:
            return (
                f"{share}. The second leads by {points(upper)} here, and {points(lower)} elsewhere."
            )
        verb = " fail" if self._facts["is_yes_or_no"] else " short"
        costs = f" It costs {points(cost).replace('+', '')}." if cost else ""
        return (
            f"{share}; {in_words(upper, after=verb)}, against {in_words(lower)} of the rest.{costs}"
        )

    def _finding(self, side: str, kind: Reason) -> str:
        opening = f"This {side} is of a kind that stands out in the whole evaluation."
        return f"{opening} {kind.statement} That holds for {self._figures(kind)}"

    def _examples(self, side: str, kind: Reason) -> list[str]:
        """Training examples of the kind, the worst and then the surest first."""
        state = self.results[side]._state
        if state.rows is None:
            return []
        fit, raw = state.rows.fit, state.raw_on(state.rows)[kind.column].to_numpy()
        outcomes = fit.target.ideal_outputs(fit.targets).reshape(len(fit), -1)[:, kind.output]
        sign = -1 if kind.effect and kind.effect.value < 0 else 1
        order = np.lexsort((-raw, -sign * outcomes))
        rows = order[kind.holds(state.values_on(state.rows)).to_numpy()[order]]
        spans = state.record.rationales.get(kind.feature.name, {})
        texts = {fit.texts[at]: spans.get(int(fit.rows[at])) for at in rows}
        return [
            _quoted(text, span or step_in(text, kind.feature))
            for text, span in list(texts.items())[:_EXAMPLES]
        ]

    def _names(self, which: str) -> list[str]:
        return [names] if isinstance(names := self._facts[which], str) else list(names or ())

    def _masks(
        self, examples: list[Any], predictions: list[Any] | None
    ) -> Iterator[tuple[str, Reason, np.ndarray]]:
        for side, given in zip(SIDES, (examples, predictions), strict=True):
            if given is None or not (kinds := self._kinds(side, is_listed=True)):
                continue
            state = self.results[side]._state
            fields = state.record.fields
            if side == INPUT:
                rows = [inputs_of(each, self._names("inputs")) for each in given]
            else:
                said = (outputs_of(each, self._names("outputs")) for each in given)
                known = ({x: y for x, y in each.items() if not is_missing(y)} for each in said)
                rows = [Record(dict.fromkeys(fields, EMPTY) | each) for each in known]
            with progress.display(verbose=state.live.verbose):
                values, _ = state.read(
                    as_texts(rows, f"{side}s", fields), only=[x.feature for x in kinds]
                )
            yield from ((side, kind, kind.holds(values).to_numpy()) for kind in kinds)


def _quoted(text: str, evidence: Span | None) -> str:
    """Each field's start or, of a text that is too long to show, its evidence."""
    contents = contents_of(text)
    if evidence and max(map(len, contents.values()), default=0) > _QUOTED_CHARS:
        pieces = [quote(text, evidence)]
    else:
        pieces = [f"{name}: {content}" for name, content in contents.items()]
    return " | ".join(shorten(each, _QUOTED_CHARS) for each in pieces)


def _limits(result: Result | None, scale: Scale, outcomes: np.ndarray) -> Iterator[str]:
    if scale.ends != (0, 1):
        yield f"Scores are taken to run from {scale.ends[0]:g} to {scale.ends[1]:g}."
    if unscored := len(scale.outcomes) - len(outcomes):
        yield f"Examples with no score, which count only in the shares: {unscored:,}."
    if result and result.holdout:
        # The smallest share at which a kind with the worst outcome throughout has that z-score.
        gap = np.abs(outcomes - outcomes.mean()).max() if scale.is_lead else 1 - outcomes.mean()
        odds = (_Z_TO_CONFIRM * outcomes.std() / gap) ** 2 / result.holdout.rows
        least = max(odds / (1 + odds), _FEWEST_HELD / result.holdout.rows)
        yield (
            f"{result.holdout.rows:,} held-out examples tested the kinds. One in under "
            f"{least:.0%} of examples is seldom confirmed, and a weak one needs far more."
        )
