"""A user's own proposer module, behind the calls that a search makes of FeatureProposer."""

import inspect
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import dspy
import pydantic

from featopt.errors import BadReplyError, InputError, first_problem
from featopt.features.feature import Feature, Rejection
from featopt.features.naming import as_features
from featopt.modules.adapter import as_data
from featopt.modules.prompting import LabelledText, fit_examples, list_examples
from featopt.modules.proposer import SAMPLING

_INPUTS = ("task", "examples", "texts", "labels", "seed")
_REPLY_TOKENS = 1500


class OwnProposer:
    """Works on copies, so the user's module stays as it was."""

    def __init__(self, student: dspy.Module) -> None:
        if not isinstance(student, dspy.Module):
            raise InputError(f"The student must be a dspy.Module, not {type(student).__name__}.")
        self.module, self.adapter = student.deepcopy(), dspy.settings.adapter
        self.module._compiled = False
        self._predictor = _proposing_predictor(self.module)
        self._input_types = _input_types(self.module, self._predictor)

    @property
    def instruction(self) -> str:
        return self._predictor.signature.instructions

    def with_instruction(self, text: str) -> "OwnProposer":
        copy = OwnProposer(self.module)
        copy.adapter = self.adapter
        copy._predictor.signature = copy._predictor.signature.with_instructions(text)
        return copy

    def __call__(self, task: str, examples: Sequence[LabelledText], seed: int) -> dspy.Prediction:
        module = self.module.deepcopy()
        for predictor in module.predictors():
            of_lm = (predictor.lm or dspy.settings.lm).kwargs
            usual = {"max_tokens": _REPLY_TOKENS, **SAMPLING}
            unset = {name: value for name, value in usual.items() if of_lm.get(name) is None}
            predictor.config = unset | {"seed": seed} | predictor.config

        def ask(shown: list[LabelledText]) -> Any:
            shown = [(as_data(text), label) for text, label in shown]
            texts, labels = map(list, zip(*shown, strict=True))
            offered = dict(zip(_INPUTS, (task, shown, texts, labels, seed), strict=True))
            as_text = {"examples": list_examples(shown), "texts": "\n".join(texts)}
            inputs = {
                name: as_text.get(name, str(offered[name])) if wanted is str else offered[name]
                for name, wanted in self._input_types.items()
            }
            return module(**inputs)

        try:
            with dspy.context(adapter=self.adapter) if self.adapter else nullcontext():
                reply = fit_examples(examples, ask)
        except dspy.AdapterParseError as error:
            raise BadReplyError("The student's reply could not be parsed.") from error
        return _proposal(reply)


def _proposing_predictor(module: dspy.Module) -> dspy.Predict:
    predictors = module.predictors()
    proposing = [each for each in predictors if "features" in each.signature.output_fields]
    if not proposing and len(predictors) != 1:
        raise InputError(
            "The student needs a predictor with an output named `features`, whose instruction is "
            'the one to optimise, such as dspy.Predict("task, examples -> features: list[str]").'
        )
    return (proposing or predictors)[-1]


def _input_types(module: dspy.Module, predictor: dspy.Predict) -> dict[str, Any]:
    """Those that `forward` names or, if it passes on whatever it gets, those of the predictor."""
    parameters = inspect.signature(type(module).forward).parameters.values()
    named = [x for x in parameters if x.kind not in (x.VAR_KEYWORD, x.VAR_POSITIONAL)][1:]
    types = {
        each.name: str if each.annotation == "str" else each.annotation
        for each in named
        if each.name in _INPUTS or each.default is each.empty
    } or {name: field.annotation for name, field in predictor.signature.input_fields.items()}
    if not set(types) <= set(_INPUTS) or not {"examples", "texts"} & set(types):
        raise InputError(
            f"The student takes {', '.join(types)}. It must take `examples` or `texts`, and may "
            "also take `task`, `labels` and `seed`."
        )
    return types


def _proposal(reply: Any) -> dspy.Prediction:
    drafts = reply if isinstance(reply, list) else getattr(reply, "features", None)
    if not isinstance(drafts, list | tuple):
        raise InputError(
            "The student must return `features`, a list of statements or of featopt.Feature, "
            f"but gave {drafts!r:.60}."
        )
    features: dict[str, Feature] = {}
    rejected = []
    for draft in drafts:
        try:
            for feature in as_features([draft], taken_names=features):
                features.setdefault(feature.name, feature)
        except pydantic.ValidationError as error:
            rejected.append(Rejection(name=f"{draft!s:.40}", reason=first_problem(error)))
    return dspy.Prediction(features=list(features.values()), rejected=rejected)
