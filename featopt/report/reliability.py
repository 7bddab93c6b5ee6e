"""Each feature's reliability, as a table and as advice."""

from collections.abc import Mapping

import pandas as pd

from featopt.evaluation.reliability import UNRELIABLE, Reliability


def reliability_table(reliability: Mapping[str, Reliability]) -> pd.DataFrame:
    rows = [(each.value, each.matches, each.mark) for each in reliability.values()]
    index = pd.Index(list(reliability), name="feature")
    return pd.DataFrame(rows, index, ["reliability", "matches", "mark"])


def advice(reliability: Mapping[str, Reliability]) -> list[str]:
    names = [name for name, each in reliability.items() if each.mark == UNRELIABLE]
    return [
        f"The reader is often unsure of {', '.join(names)}, so people may disagree with those "
        f"values. `doubts({names[0]!r})` shows the texts in doubt, `rewordings({names[0]!r})` "
        "tries other wordings, and `review` corrects the figures."
        for _ in names[:1]
    ]
