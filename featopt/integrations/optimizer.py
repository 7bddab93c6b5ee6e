"""DatasetOptimizer: the search as a DSPy optimiser of the user's own proposer."""

import inspect
from collections.abc import Sequence
from typing import Any

import dspy
from dspy.teleprompt import Teleprompter

from featopt.api import optimize
from featopt.errors import InputError
from featopt.modules.own_proposer import OwnProposer
from featopt.pipeline.config import Config, check_method
from featopt.search.autoqual.method import AutoQual

_OWN_TASK = "Predict the {label} of each text."


class DatasetOptimizer(Teleprompter):
    """Optimises a proposer's instruction by how well its features predict a whole data set.

    Args:
        task: What the label means, in a sentence. Without it, the model has only the names of
            the label's field and classes to go by.
        text_field: The examples' field of texts. Defaults to their inputs, or "text".
        label_field: The examples' field of labels. Defaults to their one other field, or "label".
        options: Any other keyword of `featopt.optimize`.
    """

    def __init__(
        self,
        task: str | None = None,
        *,
        text_field: str | None = None,
        label_field: str | None = None,
        **options: Any,
    ) -> None:
        inspect.signature(Config).bind(**options)
        self.task, self.text_field, self.label_field = task, text_field, label_field
        self.options = options

    def compile(
        self,
        student: dspy.Module,
        *,
        trainset: Sequence[dspy.Example],
        teacher: dspy.Module | None = None,
        valset: Sequence[dspy.Example] | None = None,
    ) -> dspy.Module:
        """A copy of `student` with the best instruction, and the `featopt.Result` as `result`.

        `valset` is the holdout: it is scored once, and chooses nothing.
        """
        if teacher is not None:
            raise InputError("DatasetOptimizer takes no teacher. Name a stronger model as `lm`.")
        proposer, options = OwnProposer(student), dict(self.options)
        method = check_method(options.pop("method", "pooled"), options.get("effort"))
        if isinstance(method, AutoQual):
            raise InputError(
                "autoqual has no proposer's instruction to optimise. Use pooled or apo."
            )
        trainset = _examples(trainset, "trainset")
        fields = self._fields(trainset[0])
        if valset is not None:
            options["holdout"] = _columns(_examples(valset, "valset"), fields)
        result = optimize(
            *_columns(trainset, fields),
            task=self.task or _OWN_TASK.format(label=fields[1].replace("_", " ")),
            method=method.model_copy(update={"student": proposer}),
            **options,
        )
        compiled = proposer.with_instruction(result.instruction).module
        compiled.result, compiled._compiled = result, True
        return compiled

    def _fields(self, example: dspy.Example) -> tuple[list[str], str]:
        names, inputs = list(example.keys()), list(example._input_keys or ())
        inputs = [name for name in names if name in inputs]
        own = ["text"] if "text" in inputs or not inputs else inputs
        texts = [self.text_field] if self.text_field else own
        others = [name for name in names if name not in (*texts, *inputs)]
        return texts, self.label_field or (others[0] if len(others) == 1 else "label")


def _examples(given: Any, name: str) -> list[dspy.Example]:
    examples = list(given)
    if not examples or not all(isinstance(each, dspy.Example) for each in examples):
        raise InputError(f"`{name}` must be a list of dspy.Example, and not empty.")
    return examples


def _columns(examples: list[dspy.Example], fields: tuple[list[str], str]) -> tuple[list[Any], ...]:
    texts, label = fields
    for field in (*texts, label):
        if not any(field in each for each in examples):
            raise InputError(
                f"The examples have no field {field!r}, only {', '.join(examples[0].keys())}. "
                "Name theirs with `text_field` and `label_field`."
            )
    rows = [{x: y.get(x) for x in texts} if texts[1:] else y.get(texts[0]) for y in examples]
    return rows, [each.get(label) for each in examples]
