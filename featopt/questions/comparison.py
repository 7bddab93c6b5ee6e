"""`compare`: what is commoner in one set of texts than in another."""

import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from featopt.data.texts import as_texts, fields_in
from featopt.errors import InputError
from featopt.evaluation.coverage import Covers
from featopt.questions.options import check_options, searched
from featopt.report.analysis import figure_columns, in_words
from featopt.report.reasons import Reason, points, reasons_of
from featopt.result import Result
from featopt.runtime.terminal import printable
from featopt.store.versions import check_version

FORMAT_VERSION = 1

# The search keeps out statements that sound like the label, so the sets' own names stay out of it.
_QUESTION, _LABELS = "Is this text from batch one or from batch two?", ("batch one", "batch two")
_FEWEST, _MOST, _MOST_TIMES_THE_OTHER = 30, 5000, 4  # texts of a set
_HELD_SHARE, _MOST_HELD = 0.4, 1500
_WIDTH = 100


def compare(
    a: Any, b: Any, *, names: tuple[str, str] = ("a", "b"), task: str = "", **options: Any
) -> "Comparison":
    """Find what is commoner in one set of texts than in the other.

    Args:
        a: Texts, as for `optimize`. Of a large set, a random sample is used.
        b: Likewise.
        names: What the printout calls the two sets.
        task: What the texts are, in a sentence, for the model that proposes. It is not needed.
        options: Those of `featopt.optimize` that are not about labels or rows, such as `lm`.
    """
    check_options(options, also_set=("groups", "sample_weight", "segments"))
    if isinstance(names, str) or len(names) != 2 or names[0] == names[1]:
        raise InputError(f"`names` must be two different names, not {names!r:.60}.")
    first = list(filter(None, as_texts(a, "a")))
    sets = first, list(filter(None, as_texts(b, "b", fields_in(first))))
    for name, own in zip(names, sets, strict=True):
        if len(own) < _FEWEST:
            raise InputError(f"Each set needs at least {_FEWEST} texts, and {name} has {len(own)}.")
    most = min(_MOST, _MOST_TIMES_THE_OTHER * min(map(len, sets)))
    random = np.random.default_rng(options.get("seed", 0))
    drawn = [[own[at] for at in np.sort(random.permutation(len(own))[:most])] for own in sets]
    texts, labels = drawn[0] + drawn[1], np.repeat(_LABELS, list(map(len, drawn)))
    options = {"holdout": min(_HELD_SHARE, _MOST_HELD / len(texts)), **options}
    notes = list[str]()
    result = searched(texts, labels, notes, task=f"{task} {_QUESTION}".strip(), **options)
    return Comparison(result, notes, dict(zip(map(str, names), map(len, sets), strict=True)))


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """How two sets of texts differ.

    Attributes:
        result: The `featopt.Result` behind it, whose labels are "batch one" and "batch two". None
            if the search had no candidate.
        notes: Why, in that case.
        sizes: Each set's count of texts, by its name.
    """

    result: Result | None
    notes: list[str]
    sizes: dict[str, int]

    @property
    def differences(self) -> pd.DataFrame:
        """Those that held-out texts confirm, the largest first, with 95% intervals.

        `difference` is `share_b` less `share_a`. All are from texts that did not choose the list.
        """
        rows = {
            reason.feature.name: {
                "statement": reason.statement,
                **figure_columns("share_a", covers.outside),
                **figure_columns("share_b", covers.inside),
                **figure_columns("difference", covers.difference),
                "mark": reason.mark,
            }
            for reason, covers in self._confirmed
        }
        figures = (y for x in ("share_a", "share_b", "difference") for y in figure_columns(x, None))
        index = pd.Index(list(rows), name="feature")
        return pd.DataFrame(list(rows.values()), index, ["statement", *figures, "mark"])

    @property
    def _confirmed(self) -> list[tuple[Reason, Covers]]:
        result = self.result
        reasons = reasons_of(result._record, result.classes.index(_LABELS[1])) if result else []
        found = [(x, x.covers) for x in reasons if x.is_confirmed and x.covers]
        clear = [(x, y) for x, y in found if np.prod(y.difference.interval) > 0]
        return sorted(clear, key=lambda pair: -abs(pair[1].difference.value))

    def __repr__(self) -> str:
        (first, second), lines = self.sizes, list[str]()
        for name, sign in ((second, 1), (first, -1)):
            own = [(x, y) for x, y in self._confirmed if sign * y.difference.value > 0]
            lines += [f"Commoner in {name}:"] * bool(own)
            for reason, covers in own:
                shares = (
                    f"{in_words(covers.outside)} in {first}, {in_words(covers.inside)} in "
                    f"{second}: {points(covers.difference)}"
                )
                lines += [
                    f"  {reason.statement}" + f" [{reason.mark}]" * bool(reason.mark),
                    textwrap.indent(textwrap.fill(shares, _WIDTH - 6), " " * 6),
                ]
        lines = lines or [f"No difference between {first} and {second} is confirmed."]
        sizes = ", and ".join(f"{name} has {count:,}" for name, count in self.sizes.items())
        held = self.result and self.result.holdout
        tested = f" {held.rows:,} held-out texts gave the figures." if held else ""
        lines += [f"Texts: {sizes}.{tested}", *(f"Note: {note}" for note in self.notes)]
        return printable("\n".join(lines))

    def __getstate__(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **vars(self)}

    def __setstate__(self, stored: dict[str, Any]) -> None:
        check_version(stored.pop("format_version"), FORMAT_VERSION, "The pickled comparison")
        vars(self).update(stored)
