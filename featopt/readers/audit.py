"""What a random sample of full reads says about the texts that a surrogate decided."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np
from scipy.stats import binom

from featopt.runtime.percent import percent

AUDIT = "audit"  # in the `attrs` of a table of values

_ONE_IN = 50
_PRIOR_TEXTS = 100  # on which the two agreed, so that one slip in a small audit moves little
_USUAL_ERRORS = 0.15  # as a share of the matches; above what the gates allow themselves
_UNLIKELY = 0.001


def is_audited(texts: Sequence[str]) -> np.ndarray:
    """By the text alone, so that its value does not depend on the others."""
    return np.array([zlib.crc32(x.encode(errors="replace")) % _ONE_IN == 0 for x in texts], bool)


@dataclass(frozen=True)
class Audit:
    """Counts of texts, for one feature. Those of several chunks add up."""

    texts: int = 0
    matches: int = 0
    unread: int = 0  # that had no full read
    audited: int = 0  # that would have had none
    missed: int = 0  # of those: matches that the surrogate denied
    spurious: int = 0

    def __add__(self, other: "Audit") -> "Audit":
        return Audit(*map(sum, zip(astuple(self), astuple(other), strict=True)))

    @property
    def shift(self) -> float:
        """What the share of matches would gain if every text were read."""
        rate = (self.missed - self.spurious) / (self.audited + _PRIOR_TEXTS)
        return rate * self.unread / max(self.texts, 1)

    @property
    def share(self) -> float:
        return float(np.clip(self.matches / max(self.texts, 1) + self.shift, 0, 1))

    @property
    def figures(self) -> dict[str, Any]:
        agreement = 1 - (self.missed + self.spurious) / self.audited if self.audited else None
        return vars(self) | {"agreement": agreement, "share": self.share}

    @property
    def has_failed(self) -> bool:
        usual = min(_USUAL_ERRORS * max(self.share, 0.05) * self.texts / max(self.unread, 1), 0.15)
        return binom.sf(self.missed + self.spurious - 1, self.audited, usual) < _UNLIKELY

    def __str__(self) -> str:
        agreed = self.audited - self.missed - self.spurious
        return (
            f"a surrogate decided {percent(self.unread / max(self.texts, 1))} of the texts, and "
            f"agreed with {agreed:,} of {self.audited:,} random full reads"
        )


def audits_in(figures: Mapping[str, Mapping[str, Any]]) -> dict[str, Audit]:
    return {name: Audit(*(own[x] for x in vars(Audit()))) for name, own in figures.items()}


def summed(first: Mapping[str, Audit], second: Mapping[str, Audit]) -> dict[str, Audit]:
    return {x: first.get(x, Audit()) + second.get(x, Audit()) for x in {**first, **second}}


def failures(audits: Mapping[str, Audit]) -> Iterator[str]:
    for name in (name for name, each in audits.items() if each.has_failed):
        yield (
            f"These texts are unlike those that {name} was learned on: {audits[name]}. Pass "
            "read_all=True (--read-all) to read every text in full."
        )
