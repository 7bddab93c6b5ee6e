"""`diagnose`: one search of an evaluation's inputs, and one of its outputs."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from featopt.data.dataset import MIN_GROUPS, text_key
from featopt.data.fields import EMPTY, contents_of, in_field
from featopt.errors import InputError
from featopt.features.feature import Feature
from featopt.features.naming import name_for, unused_name
from featopt.questions.diagnosis import INPUT, OUTPUT, Diagnosis, Scale, kinds_of
from featopt.questions.evaluations import Columns, Evaluation, Layout, paired, read_evaluation
from featopt.questions.options import check_options, searched
from featopt.result import Result
from featopt.runtime import progress

# The search keeps out statements that sound like the label. With "fails" as the label, it would
# keep out "a payment failed".
_QUESTION, _LABELS = "Does the evaluation flag this example?", ("unflagged", "flagged")
_HELD_SHARE, _MOST_HELD = 1 / 3, 1000
_FEWEST_FAILURES = 5
_MOST_VALUES = 8  # of an output with few values, that are each a kind


def diagnose(
    evaluation: Any,
    other: Any = None,
    *,
    inputs: Columns = None,
    outputs: Columns = None,
    score: str = "score",
    task: str = "",
    **options: Any,
) -> Diagnosis:
    """Find the kinds of input, and of output, on which a program fails.

    Args:
        evaluation: What `dspy.Evaluate` returns, its (example, prediction, score) triples, or a
            table. A higher score is better.
        other: A second program's evaluation on the same examples. The result then says where each
            program beats the other.
        inputs: The fields or columns that the program was given. Defaults to those that an example
            marks as its inputs. Never name the gold answer.
        outputs: Those that it gave. Defaults to all of a prediction's, and to none of a table's.
        score: A table's column of scores.
        task: What the program does, in a sentence, for the model that proposes.
        options: Those of `featopt.optimize` that are not about labels, such as `lm`. `features`
            are of the inputs, and a `budget` holds for each of the two searches.
    """
    check_options(options)
    layout = Layout(inputs, outputs, score)
    rows, notes = read_evaluation(evaluation, layout), list[str]()
    scale = Scale.of(
        rows.scores, None if other is None else paired(rows, read_evaluation(other, layout))
    )
    _check_enough(scale)
    options = {
        "task": f"{task} {_QUESTION}".strip(),
        "holdout": min(_HELD_SHARE, _MOST_HELD / len(rows.inputs)),
        "kind": "classification" if scale.is_yes_or_no else "regression",
        **options,
    }
    labels = [
        _LABELS[int(x)] if scale.is_yes_or_no and x >= 0 else x for x in scale.outcomes.tolist()
    ]
    results = {INPUT: searched(rows.inputs, labels, notes, **_for(INPUT, options))}
    if other is None and rows.outputs:
        options |= {"features": None, "controls": _controls(results[INPUT], rows)}
        results[OUTPUT] = _of_outputs(rows, scale, labels, notes, _for(OUTPUT, options))
    return Diagnosis.of(results, scale, layout, notes)


def _check_enough(scale: Scale) -> None:
    known = scale.outcomes[~np.isnan(scale.outcomes)]
    if (unusual := len(known) - max(Counter(known).values(), default=0)) < _FEWEST_FAILURES:
        subject = "The two programs' scores" if scale.is_lead else "The scores"
        raise InputError(
            f"{subject} differ from the usual in only {unusual} of {len(known):,} examples, which "
            "is too few to tell any kind. Read those, or evaluate on more examples."
        )


def _for(side: str, options: dict[str, Any]) -> dict[str, Any]:
    folder = options.get("run_dir")
    return options | {"run_dir": folder and Path(folder) / f"{side}s"}


def _controls(result: Result | None, rows: Evaluation) -> pd.DataFrame | None:
    """An answer echoes its question. Held equal, the kinds of input are not found again in it."""
    if not (result and (kinds := [x for x in kinds_of(result) if x.is_confirmed])):
        return None
    with progress.display(verbose=result._state.live.verbose):
        values, _ = result._state.read(rows.inputs, only=[each.feature for each in kinds])
    return pd.DataFrame({f"kind {at}": x.holds(values) / 1 for at, x in enumerate(kinds, 1)})


def _of_outputs(
    rows: Evaluation, scale: Scale, labels: list[Any], notes: list[str], options: dict[str, Any]
) -> Result | None:
    assert rows.outputs is not None
    # The same question may come twice, with two answers.
    if options.get("groups") is None and len(set(rows.inputs)) < len(rows.inputs):
        options = options | {"groups": [text or None for text in rows.inputs]}
    if len(set(map(text_key, rows.outputs))) >= MIN_GROUPS:
        errors = _failing_values(rows.outputs, scale.outcomes, only=EMPTY)[
            : options.get("n_features")
        ]
        return searched(rows.outputs, labels, notes, **options | {"features": errors})
    if not (values := _failing_values(rows.outputs, scale.outcomes)):
        return None
    # So few outputs need no search. Their inputs make the rows distinct, and no feature reads them.
    texts = [
        f"{x}\n[The row's input reads] {' '.join(contents_of(y).values())}"
        for x, y in zip(rows.outputs, rows.inputs, strict=True)
    ]
    return searched(
        texts, labels, notes, **options | {"features": values, "n_features": len(values)}
    )


def _failing_values(outputs: list[str], failures: np.ndarray, only: str = "") -> list[Feature]:
    """For a program that gives a class: 'The answer is "refund".' The values that fail less than
    the rest are left out, since an effect needs some to be measured against."""
    places: dict[tuple[str, str], list[int]] = defaultdict(list)
    excess = np.nan_to_num(failures - np.nanmean(failures))
    for at, text in enumerate(outputs):
        for field, value in contents_of(text).items():
            places[field, value.casefold()] += [at] * (only in ("", value))
    # An error empties every field at once. The last is usually the answer.
    distinct = {tuple(rows): key for key, rows in places.items() if len(rows) >= _FEWEST_FAILURES}
    found: list[Feature] = []
    for rows, (field, value) in sorted(distinct.items(), key=lambda each: -len(each[0])):
        if excess[list(rows)].sum() > 1e-6 and len(found) < _MOST_VALUES:
            feature = Feature(
                name=name_for(value),
                description="The text is empty." if value == EMPTY else f'The text is "{value}".',
                code=f"def measure(text):\n    return text.casefold() == {value!r}",
            )
            feature = in_field(feature, field)
            name = unused_name(feature.name, [each.name for each in found])
            found.append(feature.model_copy(update={"name": name}))
    return found
