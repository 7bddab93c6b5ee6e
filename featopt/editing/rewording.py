"""Help with an unreliable feature: the texts in doubt, and other wordings to choose from."""

from typing import Any

import dspy
import numpy as np
import pandas as pd

from featopt.editing.reviewable import Reviewable
from featopt.engines.connect import DEFAULT_MODEL, ModelSource, as_one, connect, is_name
from featopt.engines.helper_models import open_helper
from featopt.errors import InputError
from featopt.evaluation.association import correlations
from featopt.evaluation.linear import to_log_odds
from featopt.features.encoding import DEFAULT_CUT, apply_cuts, is_scored
from featopt.features.feature import Feature
from featopt.fitted.state import State
from featopt.modules.pooled.namer import PatternNamer
from featopt.modules.prompting import shorten
from featopt.modules.role import Role
from featopt.pipeline.config import whole_number
from featopt.readers.assisted import learn
from featopt.readers.calibration import Calibration
from featopt.readers.value_source import ValueSource
from featopt.runtime import progress
from featopt.runtime.cost import Cost
from featopt.search.wording import same_meaning

_GROUPS, _TEXTS_PER_GROUP, _SHOWN_CHARS = 3, 4, 300
_WORDINGS, _TEXTS_READ = 4, 200


def doubts(read: Reviewable, wanted: Any, count: int) -> pd.DataFrame:
    name = _feature(read, wanted).name
    scores, cut = read.raw[name].to_numpy(), read.cuts.get(name, DEFAULT_CUT)
    table = pd.DataFrame(
        {"text": read.texts, "value": scores > cut, "raw": scores}, pd.Index(read.rows, name="row")
    )
    nearest = np.argsort(np.abs(to_log_odds(scores) - to_log_odds(np.array(cut))), kind="stable")
    return (
        table.iloc[nearest].dropna().drop_duplicates("text").head(whole_number("count", count, 1))
    )


def rewordings_of(state: State, wanted: Any, lm: "ModelSource | None") -> pd.DataFrame:
    read, source = Reviewable.of(state), ValueSource(state.reader(), Cost())
    judge = open_helper("judge", state.record.helpers.get("judge"), [])
    lm = lm or (state.live.settings and state.live.settings.proposer_lm)
    with progress.display(verbose=state.live.verbose):
        return rewordings(read, wanted, lm, Calibration(source, judge, []))


def rewordings(
    read: Reviewable, wanted: Any, lm: "ModelSource | None", calibration: Calibration
) -> pd.DataFrame:
    """The model names what the surest matches share, and the names nearest in meaning are read."""
    feature, source = _feature(read, wanted), calibration.source
    if feature.name not in read.reliability:
        raise InputError(
            f"{feature.name} has no reliability to compare wordings by. That needs the default "
            "method or `measure`, an embedder, and at least 100 distinct texts."
        )
    embed = read.embedder()
    scores = read.raw[feature.name].set_axis(read.texts).dropna().sort_values(ascending=False)
    names = _names(
        list(dict.fromkeys(scores.index))[: _GROUPS * _TEXTS_PER_GROUP], lm or source.reader.lm
    )
    names = [x for x in names if not same_meaning(x, feature.description)]
    likeness = embed(names) @ embed([feature.description])[0]
    features = [feature] + [
        feature.model_copy(
            update={
                "name": f"{feature.name}_{at}",
                "description": names[at],
                "extraction_prompt": "",
            }
        )
        for at in np.argsort(-likeness)[:_WORDINGS]
    ]
    texts = np.random.default_rng(read.seed).permutation(scores.index.unique())[:_TEXTS_READ]
    raw = source.table(texts := texts.tolist(), features, "Trying wordings")
    cuts = calibration.cuts(features, texts, raw)
    _, found = learn(features, texts, raw, cuts, source, embed, with_drafts=False)
    values = apply_cuts(features, raw, cuts).to_numpy()
    table = pd.DataFrame(
        {
            "wording": [each.description for each in features],
            "reliability": [found[x.name].value if x.name in found else None for x in features],
            "mark": [found[x.name].mark if x.name in found else "" for x in features],
            "share": np.nanmean(values, axis=0),
            "overlap": correlations(values[:, :1], values)[0],
        }
    )
    others = table[1:].sort_values("reliability", ascending=False)
    return pd.concat([table[:1], others], ignore_index=True)


def _names(surest: list[str], lm: "ModelSource | None") -> list[str]:
    source = as_one(lm or dspy.settings.lm or DEFAULT_MODEL)
    namer, role = PatternNamer(guidance=""), Role(connected := connect(source), False)

    def name(texts: list[str]) -> list[str]:
        reply = namer(texts=[shorten(x, _SHOWN_CHARS) for x in texts], unlike=[], key_word="")
        return [reply.claim, reply.act, reply.topic]

    try:
        replies = role.ask_each(name, [surest[start::_GROUPS] for start in range(_GROUPS)])
    finally:
        if is_name(source):
            connected.engine.close()
    return list(dict.fromkeys(each for reply in replies for each in reply or ()))


def _feature(read: Reviewable, wanted: Any) -> Feature:
    known = {each.name: each for each in read.features if is_scored(each)}
    if (name := wanted.name if isinstance(wanted, Feature) else str(wanted)) not in known:
        raise InputError(f"There is no yes-or-no feature {name!r}. These are: {', '.join(known)}.")
    return known[name]
