"""A rubric: an ordinal from 1 to 10 that describes only some of its levels."""

from collections.abc import Mapping

from featopt.features.feature import Feature

_LEVELS = range(1, 11)


def rubric_levels(anchors: Mapping[int, str]) -> tuple[str, ...]:
    return tuple(anchors.get(level, str(level)) for level in _LEVELS)


def anchors_of(feature: Feature) -> dict[int, str]:
    """The described levels of a rubric, and none for any other feature."""
    if feature.type != "int" or len(feature.values) != len(_LEVELS):
        return {}
    described = {at: words for at, words in enumerate(feature.values, 1) if words != str(at)}
    return described if len(described) < len(_LEVELS) else {}
