"""Beam search over sets of candidates, by what each adds to the joint information."""

from collections.abc import Callable
from functools import cache


def beam_search(
    information: Callable[[frozenset[int]], float], n_candidates: int, width: int, size: int
) -> tuple[list[int], float]:
    """The best set of `size` candidates, in the order that they joined, and its information.

    By the chain rule, the candidate with the most conditional information given a beam is the one
    that gives it the most joint information.
    """
    joint = cache(information)
    beams: list[list[int]] = [[]] * width
    for _ in range(min(size, n_candidates)):
        grown: dict[frozenset[int], list[int]] = {}
        for beam in beams:
            # A set that a better beam has reached counts once, so this beam takes its next best.
            options = [[*beam, new] for new in range(n_candidates) if new not in beam]
            if options := [each for each in options if frozenset(each) not in grown]:
                best = max(options, key=lambda members: joint(frozenset(members)))
                grown[frozenset(best)] = best
        beams = [grown[members] for members in sorted(grown, key=joint, reverse=True)]
    return beams[0], joint(frozenset(beams[0]))
