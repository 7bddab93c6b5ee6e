"""FeatureDiscoverer: the search as a scikit-learn transformer."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from featopt.api import optimize
from featopt.engines.connect import ModelSource, is_name
from featopt.engines.trust import allow, check_allowed, unknown_servers
from featopt.engines.vllm import VLLM
from featopt.errors import InputError
from featopt.features.encoding import all_columns
from featopt.pipeline.options import Options
from featopt.readers.choose import OpenReader
from featopt.result import Result
from featopt.search.base import Method

_MODELS = ("lm", "reader", "method")


@dataclass(frozen=True)
class NotPickled:
    """Stands where a model object or a holdout was, so that nothing silently takes its place."""


@dataclass(frozen=True)
class NotNamed:
    """Holds a pickled model or method with a server that this user has not named."""

    value: Any


class FeatureDiscoverer(Options, TransformerMixin, BaseEstimator):
    """Turns one column of texts into the values of features that it discovers in `fit`.

    The parameters are those of `featopt.optimize`. There is no holdout by default, since
    scikit-learn does the splitting. For a preference, a row is two texts, and its values are the
    second's less the first's.

    Attributes:
        result_: The `featopt.Result`, with its report.
    """

    def fit(
        self,
        X: Any,
        y: Any = None,
        groups: Any = None,
        sample_weight: Any = None,
        controls: Any = None,
    ) -> Self:
        if y is None and self.kind != "preference":
            raise InputError("FeatureDiscoverer requires y to be passed, but the target y is None.")
        options = self.get_params(deep=False)
        for name, value in options.items():
            if isinstance(value, NotNamed):
                check_allowed(_models_in(value.value), f"set_params({name}=...)")
                options[name] = value.value
            elif isinstance(value, NotPickled) and name == "holdout":
                raise InputError(
                    "A fitted pickle keeps no `holdout`. Set it again with set_params."
                )
            elif isinstance(value, NotPickled):
                raise InputError(
                    f"`{name}` held a model object, which is never pickled. Set it again with "
                    "set_params or, to fit in other processes, name the model by a string."
                )
        self.result_ = optimize(
            X, y, groups=groups, sample_weight=sample_weight, controls=controls, **options
        )
        self.n_features_in_ = X.shape[1] if len(getattr(X, "shape", ())) == 2 else 1
        self.__dict__.pop("feature_names_in_", None)
        if isinstance(X, pd.DataFrame) and isinstance(X.columns[0], str):
            self.feature_names_in_ = X.columns.to_numpy(dtype=object)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """A value that cannot be read, as for an empty text, is NaN."""
        check_is_fitted(self)
        return self.result_.transform(X).to_numpy()

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        return np.array(all_columns(self.result_.features), dtype=object)

    def set_params(self, **params: Any) -> Self:
        """A model that pickling left out also becomes the fitted reader again."""
        name = "lm" if self.reader is None else "reader"
        source = getattr(self, name)
        was_left_out = isinstance(source, NotPickled | NotNamed) or source is self.__dict__.get(
            "_unpickled", self
        )
        super().set_params(**params)
        if was_left_out and params.get(name) is not None and hasattr(self, "result_"):
            self._read_with(params[name])
            self.result_._state.reader()  # warns now if it is another model
        return self

    def _read_with(self, source: "ModelSource") -> None:
        state = self.result_._state
        self.result_ = Result(replace(state, reader=OpenReader(state.record.reader, source=source)))

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Unlike a pickle, a copy keeps the user's own LM."""
        copy = object.__new__(type(self))
        copy.__dict__.update(deepcopy(vars(self), memo))
        return copy

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        for name in _MODELS:
            if not all(map(_can_be_pickled, _models_in(state[name]))):
                state[name] = NotPickled()
            allow(_models_in(state[name]))  # so that the workers of this user's job may use it
        if "result_" in state and isinstance(self.holdout, Mapping | tuple | list):
            state["holdout"] = NotPickled()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for name in _MODELS:
            if unknown_servers(_models_in(value := getattr(self, name))):
                setattr(self, name, NotNamed(value))
        source = self.lm if self.reader is None else self.reader
        if isinstance(source, VLLM) and hasattr(self, "result_"):
            self._unpickled = source  # which has the flags that the result's own record lacks
            self._read_with(source)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.allow_nan = tags.target_tags.required = True
        tags.input_tags.two_d_array = False
        tags.transformer_tags.preserves_dtype = []
        return tags


def _models_in(given: Any) -> list[Any]:
    if isinstance(given, Method):
        return [getattr(given, f"{role}_lm") for role in given.roles]
    return [given]


def _can_be_pickled(source: "ModelSource | None") -> bool:
    return is_name(source) or isinstance(source, VLLM)
