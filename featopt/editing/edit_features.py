"""Dropping, adding and rewording a result's features."""

import warnings
from collections.abc import Iterable, Mapping
from itertools import combinations
from typing import Any

import pandas as pd

from featopt.data.task import TaskSpec
from featopt.editing.base import Change, Editor
from featopt.errors import InputError
from featopt.evaluation.association import correlations
from featopt.features.encoding import all_columns, apply_cuts
from featopt.features.feature import Feature, Rejection
from featopt.features.naming import check_features
from featopt.fitted.rows import Rows
from featopt.fitted.state import State
from featopt.readers.code_values import check_code
from featopt.search.base import Discovery
from featopt.search.wording import same_meaning

_NEAR_DUPLICATE = 0.8  # a correlation


def refit(editor: Editor, drop: Any, add: Any, reword: Mapping[str, str | Feature]) -> State:
    old = {each.name: each for each in editor.state.features}
    dropped = [_named(name, old) for name in _listed(drop)]
    if not isinstance(reword, Mapping):
        raise InputError("`reword` must be a dict from a feature's name to its new wording.")
    reworded = {_named(x, old): _reworded(_named(x, old), new) for x, new in reword.items()}
    if both := [each.name for each in dropped if each in reworded]:
        raise InputError(f"{both[0]} is both dropped and reworded.")
    kept = check_features([reworded.get(x, x) for x in old.values() if x not in dropped])
    added = check_features(_listed(add), "add", [each.name for each in kept])
    features = kept + added
    if not features:
        raise InputError("That would drop every feature. Keep or add at least one.")
    if features == editor.state.features:
        raise InputError("Nothing would change. Give a feature to `drop`, `add` or `reword`.")
    new = [each for each in features if each not in old.values()]
    check_code(new, editor.rows.fit.texts)

    if editor.state.distilled and not all(each.code for each in new):
        raise InputError(
            "A distilled encoder knows only its own features. Edit the result that it came "
            "from, and distil that."
        )

    with editor.working():
        source = editor.state.source_for(new, editor.cost)
        raw, cuts, rows, problems = _read(editor, source, features, new)
        _warn_of_duplicates(features, new, apply_cuts(features, raw, cuts))
        gone = [each for each in old.values() if each not in features]
        edits = {"dropped": dropped, "reworded": list(reworded), "added": added}
        in_words = [f"{verb} {each.name}" for verb, own in edits.items() for each in own]
        return editor.after(
            Change(in_words, raw, cuts, rows, problems, new, source),
            editor.state,
            brief=_spec_after(editor, features, new, gone),
            discovery=_discovery_after(editor, features, dropped),
            read_together=_read_together(editor, features, new),
        )


def _read(
    editor: Editor, source: Any, features: list[Feature], new: list[Feature]
) -> tuple[pd.DataFrame, dict[str, float], Rows, list[str]]:
    """Only the `new` features are read."""
    rows, notes = editor.rows, list[str]()
    unchanged = [each for each in features if each not in new]

    def updated(texts: list[str], stored: pd.DataFrame) -> pd.DataFrame:
        table = pd.concat([stored[all_columns(unchanged)], source.table(texts, new)], axis=1)
        return table[all_columns(features)]

    raw, cuts = updated(rows.fit.texts, editor.state.raw_on(rows)), editor.cuts_of(unchanged)
    if source.reader:
        cuts |= editor.calibration(source, notes).cuts(new, rows.fit.texts, raw)
    return raw, cuts, rows.read_again(updated), notes + source.problems(new)


def _warn_of_duplicates(features: list[Feature], new: list[Feature], values: pd.DataFrame) -> None:
    for one, other in combinations(features, 2):
        alike = correlations(*(values[each.columns].to_numpy() for each in (one, other)))
        closest = alike.flat[abs(alike).argmax()]
        is_twin = abs(closest) >= _NEAR_DUPLICATE or same_meaning(
            one.description, other.description
        )
        if is_twin and (one in new or other in new):
            warnings.warn(
                f"{other.name} nearly duplicates {one.name} (their values correlate at "
                f"{closest:+.2f}), so the two share one effect. Drop one of them.",
                stacklevel=4,
            )


def _spec_after(
    editor: Editor, features: list[Feature], new: list[Feature], gone: list[Feature]
) -> TaskSpec:
    required = [each for each in editor.spec.required if each in features] + new
    dropped = [each for each in (*editor.spec.dropped, *gone) if each not in features]
    return editor.spec.model_copy(update={"required": required, "dropped": dropped})


def _discovery_after(editor: Editor, features: list[Feature], dropped: list[Feature]) -> Discovery:
    discovery = editor.record.discovery
    rejected = [each for each in discovery.rejected if each.feature not in features]
    rejected += [Rejection(name=x.name, reason="you dropped it", feature=x) for x in dropped]
    # The reasons why the others lost were about the earlier list.
    standings = {x: y.model_copy(update={"reason": ""}) for x, y in discovery.standings.items()}
    changed = {"features": features, "rejected": rejected, "standings": standings}
    return discovery.model_copy(update=changed)


def _read_together(
    editor: Editor, features: list[Feature], new: list[Feature]
) -> list[list[Feature]]:
    """A value from a shared prompt means the same only beside the same other features."""
    if editor.state.distilled or not editor.record.reader.is_joint:
        return []
    unchanged = {each for each in features if each not in new}
    groups = editor.record.read_together or [editor.state.features]
    return [group for group in groups if unchanged & set(group)] + [new] * bool(new)


def _listed(given: Any) -> list[Any]:
    is_one = isinstance(given, str | Feature | dict) or not isinstance(given, Iterable)
    return [given] if is_one else list(given)


def _named(given: Any, features: dict[str, Feature]) -> Feature:
    name = given.name if isinstance(given, Feature) else given
    if not isinstance(name, str) or name not in features:
        raise InputError(f"There is no feature named {name!r}. These are: {', '.join(features)}.")
    return features[name]


def _reworded(feature: Feature, wording: str | Feature) -> Feature:
    if not isinstance(wording, str):
        return check_features([wording], "reword")[0]
    if feature.code:
        raise InputError(f"Code measures {feature.name}, so new words need a whole new Feature.")
    changed = feature.model_dump() | {"description": wording, "extraction_prompt": ""}
    return check_features([changed], "reword")[0]
