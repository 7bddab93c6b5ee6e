"""The values of code features. They need no model, so they are not cached and count as no read."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd

from featopt.data.fields import by_field
from featopt.errors import InputError
from featopt.features.feature import Feature
from featopt.readers.sandbox import Measurement, measure

_TEXTS_TO_TRY_CODE = 20


class CodeValues:
    reader = None

    def __init__(self) -> None:
        self._known: defaultdict[str, dict[str, Measurement]] = defaultdict(dict)  # by code

    def table(self, texts: Sequence[str], features: Sequence[Feature]) -> pd.DataFrame:
        columns = {each.name: np.full(len(texts), np.nan) for each in features}
        for rows, parts, own in by_field(texts, features) if features else ():
            for feature in own:
                values = [each.value for each in self.measurements(parts, feature)]
                columns[feature.name][rows] = np.array(values, dtype=float)
        return pd.DataFrame(columns)

    def measurements(
        self, texts: Sequence[str], feature: Feature, on_trial: bool = False
    ) -> list[Measurement]:
        """An empty text's value is missing, with no error."""
        known = self._known[feature.code]
        if new := [text for text in dict.fromkeys(texts) if text.strip() and text not in known]:
            known.update(zip(new, measure(feature.code, new, on_trial), strict=False))
        return [known.get(text, Measurement()) for text in texts]

    def problems(self, features: Sequence[Feature]) -> list[str]:
        found = []
        for feature in features:
            if errors := [each.error for each in self._known[feature.code].values() if each.error]:
                found.append(
                    f"Texts on which the code of {feature.name} failed, so that its value is "
                    f"missing: {len(errors)}. {errors[0]}"
                )
        return found


def check_code(features: Sequence[Feature], texts: list[str]) -> None:
    for feature in features:
        tried = measure(feature.code, texts[:_TEXTS_TO_TRY_CODE], True) if feature.code else []
        if tried and all(each.error for each in tried):
            raise InputError(f"The code of {feature.name} cannot run. {tried[0].error}")
