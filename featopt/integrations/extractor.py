"""FeatureExtractor: a result's features and model, as a step of a DSPy program."""

import asyncio
from typing import Any

import dspy
import pandas as pd
from dspy.predict.parameter import Parameter

from featopt.engines.connect import ModelSource
from featopt.errors import InputError
from featopt.features.encoding import typed_table
from featopt.fitted.state import state_from_json
from featopt.inference.texts import rows_to_predict
from featopt.result import Result
from featopt.runtime import progress


class FeatureExtractor(dspy.Module):
    """Reads a text as `result.transform` does, so that its values mean what they did in the fit.

    `extractor(text)` returns `features` (a typed value by name, None if it was not read),
    `prediction` and `probabilities` (by class). The input may have any name. A result that was
    fitted on rows with fields takes each by its name.

    Args:
        result: From `featopt.optimize`. Leave it out in a program that DSPy will `load`.
        reader: The model that reads after such a `load`, in place of the recorded one.
    """

    def __init__(
        self, result: Result | None = None, *, reader: "ModelSource | None" = None
    ) -> None:
        super().__init__()
        if not isinstance(result, Result | None):
            raise InputError(f"`result` must be a featopt.Result, not {type(result).__name__}.")
        if result and reader is not None:
            raise InputError("A result has its reader. For another, use featopt.load(reader=...).")
        self.discovered = _Discovered(result, reader)

    @property
    def result(self) -> Result:
        if self.discovered.result is None:
            raise InputError("This FeatureExtractor is empty. Give it a result, or load its state.")
        return self.discovered.result

    def forward(self, *texts: Any, **named: Any) -> dspy.Prediction:
        result = self.result
        given = [named["text"]] if "text" in named else [*texts, *named.values()]
        if result._record.fields[1:] and not texts:
            given = [named]
        if len(given) != 1:
            raise InputError(f"Pass one text, or name it `text`. Got {len(given)} inputs.")
        with progress.display(verbose=False):  # the program around it has its own
            table = result.transform(rows_to_predict(result._state, given))
        typed, outputs = typed_table(result.features, table), result._state.outputs(table)
        if result._record.target.is_paired:  # differences have no types
            typed = table
        chances = result._state.probabilities(outputs)
        return dspy.Prediction(
            features={name: _plain(column) for name, column in typed.items()},
            prediction=_plain(result._state.predictions(outputs)),
            probabilities={x: _plain(chances.iloc[:, at]) for at, x in enumerate(result.classes)},
        )

    async def aforward(self, *texts: Any, **named: Any) -> dspy.Prediction:
        return await asyncio.to_thread(self.forward, *texts, **named)


class _Discovered(Parameter):
    """DSPy saves and loads a parameter wherever it lies in a program. Its optimisers change only
    predictors, so they leave this one alone."""

    def __init__(self, result: Result | None, reader: "ModelSource | None") -> None:
        self.result, self._reader = result, reader

    def dump_state(self, json_mode: bool = True) -> dict[str, Any] | None:
        return self.result._state.as_json() if self.result else None

    def load_state(self, state: dict[str, Any] | None) -> None:
        self.result = Result(state_from_json(state, self._reader)) if state else None

    def reset(self) -> None:
        """Nothing here was learned from demos."""

    def __deepcopy__(self, memo: dict[int, Any]) -> "_Discovered":
        return _Discovered(self.result, self._reader)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Discovered, (self.result, None)  # a model object may hold a key


def _plain(column: pd.Series) -> Any:
    (value,) = column.tolist()
    return None if pd.isna(value) is True else value  # tags are a list
