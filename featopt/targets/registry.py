"""The kinds of target, and which one some labels are."""

import math
from collections.abc import Sequence
from itertools import chain
from numbers import Real
from typing import Any

from featopt.errors import InputError
from featopt.targets.base import Target
from featopt.targets.classes import Classes
from featopt.targets.joined import looks_joined
from featopt.targets.labels import MAX_NUMERIC_CLASSES
from featopt.targets.ordinal import Ordinal
from featopt.targets.preference import Preference
from featopt.targets.scores import Scores
from featopt.targets.tags import Tags

TARGETS: dict[str, type[Target]] = {
    each.kind: each for each in (Classes, Scores, Ordinal, Preference, Tags)
}


def target_of(
    labels: Sequence[Any], kind: str | None, notes: list[str], order: Sequence[Any] | None = None
) -> Target:
    if kind is not None and kind not in TARGETS:
        raise InputError(f"`kind` must be {' or '.join(map(repr, TARGETS))}, but got {kind!r}.")
    for label in chain.from_iterable(labels) if kind == Tags.kind else labels:
        if not isinstance(label, str | Real) or label in (math.inf, -math.inf):
            raise InputError(f"A label must be a string or a finite number, not {label!r:.60}.")
    if order is not None:
        if kind == Preference.kind:
            return Preference.in_order(labels, order, notes)
        if kind not in (None, Ordinal.kind):
            raise InputError(f"`label_order` makes ordered classes, so `kind` cannot be {kind!r}.")
        return Ordinal.in_order(labels, order, notes)
    numeric = not any(isinstance(label, str) for label in labels)
    if kind is None and numeric and not all(isinstance(label, bool) for label in labels):
        distinct = set(labels)
        are_ids = all(isinstance(x, int) and abs(x) >= 2**53 for x in distinct)  # floats merge them
        few_whole = len(distinct) <= MAX_NUMERIC_CLASSES and all(x == int(x) for x in distinct)
        kind = Classes.kind if few_whole or are_ids or len(distinct) <= 2 else Scores.kind
        taken_as = f"{len(distinct)} classes" if kind == Classes.kind else "a score"
        notes.append(f"The numeric labels are taken as {taken_as}; `kind` overrides this.")
    target = TARGETS[kind or Classes.kind].of(labels, notes)
    if kind is None and (joined := looks_joined(target.classes)):
        notes.append(
            f"Labels such as {joined!r} look like joined tags, but each is taken as one class. "
            'For several tags a row, pass kind="multilabel" (--kind multilabel).'
        )
    return target
