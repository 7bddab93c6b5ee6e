"""Models with no readable features, to set beside the methods."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import dspy
import numpy as np
import pydantic

from featopt.bench.predictor import Predictor
from featopt.bench.rows import Task
from featopt.data.splits import sample
from featopt.data.task import summarise_data
from featopt.engines.helper_models import DEFAULT_ENCODER
from featopt.errors import ModelError, PromptTooLongError
from featopt.evaluation.baselines import length_outputs, tfidf_vectors, tuned_outputs
from featopt.evaluation.linear import LinearModel
from featopt.evaluation.metrics import choose_metric
from featopt.fitted.hybrid import fit_hybrid, open_encoder
from featopt.modules.prompting import list_examples, read_start_that_fits, shorten
from featopt.modules.role import Role

_NO_FEATURES = LinearModel(means=[], scales=[], weights=[], intercepts=[])


class Baseline(pydantic.BaseModel, ABC, frozen=True, extra="forbid"):
    uses_lm: ClassVar[bool] = False

    def fitted_rows(self, task: Task) -> int:
        return len(task.train)

    @abstractmethod
    def outputs(self, task: Task, lm: dspy.BaseLM | None, seed: int) -> np.ndarray:
        """For the test rows: class probabilities, or scores."""


class Length(Baseline, frozen=True):
    def outputs(self, task: Task, lm: dspy.BaseLM | None, seed: int) -> np.ndarray:
        return length_outputs(task.train, task.test, choose_metric(None, task.train.target))


class TfIdf(Baseline, frozen=True):
    def outputs(self, task: Task, lm: dspy.BaseLM | None, seed: int) -> np.ndarray:
        train, metric = task.train, choose_metric(None, task.train.target)
        return tuned_outputs(train, task.test, *tfidf_vectors(train.texts, task.test.texts), metric)


class Encoder(Baseline, frozen=True):
    model: str = DEFAULT_ENCODER
    trained: bool = False

    def outputs(self, task: Task, lm: dspy.BaseLM | None, seed: int) -> np.ndarray:
        train, metric = task.train, choose_metric(None, task.train.target)
        known, unseen = np.zeros((len(train), 0)), np.zeros((len(task.test), 0))
        encoder = open_encoder(self.model)
        fitted = fit_hybrid(encoder, self.trained, _NO_FEATURES, known, train, metric, seed)
        return fitted.record.model.decided(fitted.outputs(unseen, task.test.texts))


class Ask(Baseline, frozen=True):
    """The LM gives the label itself, after this many solved examples."""

    uses_lm: ClassVar[bool] = True

    shots: int = pydantic.Field(0, ge=0)
    example_chars: int = pydantic.Field(500, ge=20)

    def fitted_rows(self, task: Task) -> int:
        return min(self.shots, len(task.train))

    def outputs(self, task: Task, lm: dspy.BaseLM | None, seed: int) -> np.ndarray:
        train, predict = task.train, Predictor(task.train.target.classes)
        shown = sample(train, self.shots, seed, balanced=True)
        mixed = shown.take(np.random.default_rng(seed).permutation(len(shown))).examples
        solved = list_examples([(shorten(text, self.example_chars), y) for text, y in mixed])
        summary = summarise_data(task.described, train)

        def ask(text: str) -> Any:
            return read_start_that_fits(text, lambda x: predict(summary, x, solved).target)[0]

        try:
            answers = Role(lm).ask_each(ask, task.test.texts)
        except PromptTooLongError as error:
            raise ModelError(f"Lower `shots` or `example_chars`. {error}") from error
        if sum(each is None for each in answers) > len(answers) / 2:
            raise ModelError("The model gave no valid label for most texts.")
        outputs = task.outputs_of_no_feature  # for an invalid reply
        for row, answer in enumerate(answers):
            if answer is not None:
                outputs[row] = train.target.ideal_outputs(np.array(answer))
        return outputs


BASELINES = {"length": Length, "tfidf": TfIdf, "encoder": Encoder, "ask": Ask}
