"""What a model is shown of a group of passages, and what its name for them is tried on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from featopt.search.pooled.passages import Passages
from featopt.search.pooled.terms import excerpt

SHOWN, _UNLIKE, _TESTED = 6, 3, 10
FEWEST = 3  # different passages
_MAX_COMPARED, _TERMS_SHOWN = 200, 3


@dataclass(frozen=True)
class Pattern:
    rows: tuple[int, ...]  # where the excerpts are from
    excerpts: tuple[str, ...]
    unlike: tuple[str, ...]  # much like the excerpts, and outside the group
    term: str  # and its synonyms, if any
    inside: tuple[int, ...]  # passages to try a name on
    outside: tuple[int, ...]
    extent: tuple[int, ...]  # all that are as typical of it as those inside


def pattern_of(
    passages: Passages, own: np.ndarray, leaning: np.ndarray, terms: Sequence[str] = ()
) -> Pattern:
    """Of the `own` passages. `leaning` says how far each row's label leans their way."""
    rows = passages.rows.astype(float)
    leans = rows @ leaning > 0
    # Of a mixed group, the passages that matter are those whose texts lean its way.
    core = own[leans[own]] if leans[own].sum() >= FEWEST else own
    central = passages.likeness(_spread(core, _MAX_COMPARED)).mean(axis=1)
    typical = core[np.argsort(-central[core], kind="stable")][: max(len(core) * 2 // 3, SHOWN)]
    shown = _spread(typical, SHOWN)
    others = np.setdiff1d(np.flatnonzero(~leans), own)
    nearest = others[np.argsort(-central[others], kind="stable")]
    outside = _spread(nearest[: len(others) // 4 + _TESTED], _TESTED)
    # Only passages that lean the same way can show that a name is no more than a mood.
    fellows = np.setdiff1d(np.flatnonzero(leans), own)
    far = fellows[np.argsort(central[fellows], kind="stable")][: len(fellows) * 3 // 4]
    terms = terms or [_shared_term(passages, shown)]
    return Pattern(
        rows=tuple(int(rows[[at]].nonzero()[1][0]) for at in shown),
        excerpts=tuple(excerpt(passages.texts[at], terms) for at in shown),
        unlike=tuple(excerpt(passages.texts[at], []) for at in outside[:_UNLIKE]),
        term=", ".join(terms[:_TERMS_SHOWN]),
        inside=tuple(dict.fromkeys(map(int, (*shown, *_spread(typical, _TESTED))))),
        outside=tuple(map(int, (*outside, *_spread(far, _TESTED)))),
        extent=tuple(map(int, np.flatnonzero(leans & (central >= central[typical].min())))),
    )


def _shared_term(passages: Passages, shown: np.ndarray) -> str:
    """One that most of them hold keeps the naming on course."""
    holds = passages.terms.holds
    counts = holds[:, shown].sum(axis=1)
    telling = (
        (counts > len(shown) / 2) * counts * np.log(holds.shape[1] / holds.sum(axis=1).clip(1))
    )
    return passages.terms.spellings[telling.argmax()] if telling.max() > 0 else ""


def _spread(ranked: np.ndarray, count: int) -> np.ndarray:
    """The most typical ones alone are near copies, from which a model takes too narrow a name."""
    return ranked[np.unique(np.linspace(0, len(ranked) - 1, min(count, len(ranked))).astype(int))]
