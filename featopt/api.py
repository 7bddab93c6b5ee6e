"""The front door: `optimize`, `estimate` for its cost, and `measure` for texts with no labels."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from featopt.engines.connect import ModelSource
from featopt.engines.helper_models import HelperSource
from featopt.features.feature import Feature
from featopt.forecast import Estimate, forecast
from featopt.measurement import Measurement, slices_of, take_measurement
from featopt.pipeline.config import Config
from featopt.pipeline.measuring import Options
from featopt.pipeline.runner import run_pipeline
from featopt.result import Result
from featopt.runtime.budget import Budget
from featopt.search.base import Method
from featopt.tables.codebook import as_codebook


def optimize(
    texts: Any,
    labels: Any,
    *,
    task: str,
    method: str | Method = "pooled",
    effort: str | None = None,
    lm: "ModelSource | None" = None,
    reader: "ModelSource | None" = None,
    judge: HelperSource = None,
    embedder: HelperSource = None,
    n_features: int | None = None,
    features: Iterable[Feature | dict[str, Any] | str] | os.PathLike[str] | None = None,
    avoid: Iterable[str] | str | None = None,
    focus: Any = None,
    label_descriptions: Mapping[Any, str] | None = None,
    kind: str | None = None,
    label_order: Sequence[Any] | None = None,
    tag_sep: str | Sequence[str] | None = None,
    missing: Any = None,
    date_format: str | None = None,
    language: str | None = None,
    scoring: str | Callable[..., float] | None = None,
    groups: Any = None,
    controls: Any = None,
    sample_weight: Any = None,
    time: Any = None,
    segments: Any = None,
    holdout: Any = "auto",
    budget: Budget | None = None,
    run_dir: str | os.PathLike[str] | None = None,
    seed: int = 0,
    verbose: bool = True,
    overwrite: bool = False,
) -> Result:
    """Discover features of `texts` that a person can read and that predict `labels`.

    Args:
        texts: Strings: a list, an array, or a pandas, Polars or Hugging Face column. A row may
            also be a chat, an agent's trace or, for a preference, two texts. A table, dicts or
            `dspy.Example`s give rows with named fields.
        labels: A class, a score or a list of tags for each text. For a preference, the side that
            won, or None if the first always did.
        task: What the label means, in a sentence.
        method: "pooled", "apo" or "autoqual", or its settings, such as `Pooled(rounds=4)`.
        effort: "quick", "standard", "thorough" or, for a published method, "paper". Defaults to
            quick if a model runs in this process on a CPU, and to standard otherwise.
        lm: Proposes, judges and reflects: a server's URL, "vllm:MODEL", a `VLLM`, a Hugging Face
            name or folder, or a `dspy.LM`. Defaults to DSPy's configured LM, then to a small
            model in this process.
        reader: Gives the features' values. Defaults to `lm` or, if no model is named, to an
            entailment model in this process.
        judge: The entailment model that looks for the label in disguise: a name, a folder or
            "none". Defaults to $FEATOPT_LEAK_JUDGE, then to a DeBERTa.
        embedder: The sentence encoder that finds groups of like texts, named in the same way.
            Defaults to $FEATOPT_EMBEDDER, then to all-MiniLM-L6-v2.
        n_features: The most features to return, your own included. If yours fill the list, no
            search runs. By default 10 or, with over 8 classes, 1.5 for each, up to 100.
        features: Your own features, which are always kept: a list, in which a statement stands for
            a bool, or a codebook or its file.
        avoid: Topics that no feature may be about, such as "the writer's age".
        focus: A class or a tag, or "low" or "high" for a score. Only reasons for it are sought
            and listed, so that they cover as many of its texts as they can.
        label_descriptions: What each class means, or "low" and "high" for a score. Defaults to
            the names of a Hugging Face `ClassLabel`.
        kind: "classification", "regression", "ordinal", "multilabel" or "preference". All but the
            last are inferred from the labels.
        label_order: The labels from lowest to highest, which makes them ordinal. Defaults to the
            order of an ordered pandas `Categorical`. For a preference, the labels of its two sides.
        tag_sep: What stands between joined tags, or a list of such marks. Detected by default.
        missing: A code for no answer in the labels, controls, weights or times, or a list of them,
            such as [99, "age=-1"]. "none" says that a number which looks like a code is real.
        date_format: That of `time`, such as "%d/%m/%Y", or "number". Detected by default.
        language: That of the texts, such as "de"; detected by default. Any but English makes the
            default models multilingual.
        scoring: A scikit-learn scorer or its name. Defaults to macro F1, to Spearman for a score,
            and to accuracy for a preference.
        groups: An id per row. Rows with one id stay on the same side of every split. With
            under 20 ids, that holds only for the holdout.
        controls: Other columns, as a table or a dict. The features explain what these do not.
        sample_weight: A weight per row, for the selection, the model, its scores and prevalence.
        time: A date or a number per row. The score is then on the latest rows, and the report
            shows each feature over time.
        segments: A name per row, such as its market. The report shows each feature by segment.
        holdout: A share up to 0.5, (texts, labels), (texts, labels, groups), a dict of those and
            any of the four above, or None. By default up to a quarter: enough rows for the
            effort's precision, and for the rarest class.
        budget: Hard caps on reads, tokens, seconds and trials.
        run_dir: A folder for the result. The same call resumes a run that stopped there.
        seed: Fixes the splits, the example sets and the sampling.
        verbose: Whether to show progress. TQDM_DISABLE=1 also hides it.
        overwrite: Replace another run in `run_dir`. The same run is resumed all the same.

    Raises:
        KeyboardInterrupt: After Ctrl-C, with the best result until then as its `result`.
    """
    options = {name: x for name, x in locals().items() if name not in ("texts", "labels")}
    return run(texts, labels, Config(**options))


def run(texts: Any, labels: Any, config: Config, text_columns: Sequence[str] = ()) -> Result:
    try:
        return Result(run_pipeline(texts, labels, config, text_columns))
    except KeyboardInterrupt as interruption:
        state = vars(interruption).pop("state", None)
        vars(interruption)["result"] = state and Result(state)
        raise


def estimate(texts: Any, labels: Any, **options: Any) -> Estimate:
    """The reads, tokens and time that `optimize` would take with these arguments.

    It checks them all, loads the models and times a few requests. It searches and saves nothing.
    """
    return forecast(texts, labels, Config(**options))


def measure(
    texts: Any,
    features: Iterable[Feature | dict[str, Any] | str] | os.PathLike[str],
    *,
    reader: "ModelSource | None" = None,
    judge: HelperSource = None,
    embedder: HelperSource = None,
    read_all: bool = False,
    language: str | None = None,
    time: Any = None,
    period: str | None = None,
    date_format: str | None = None,
    segments: Any = None,
    verbose: bool = True,
) -> Measurement:
    """Read features that you already have from `texts`. It needs no labels, and searches nothing.

    Args:
        texts: As for `optimize`.
        features: A list of features or statements, or a codebook: a table or its file.
        reader: Gives the values. Defaults to DSPy's configured LM, then to an entailment model in
            this process.
        judge: The entailment model that places the cuts of an unsure chat model, or "none".
        embedder: As for `optimize`. It gives each feature a surrogate and a reliability.
        read_all: Read every text in full, even where a surrogate is sure of it.
        language: As for `optimize`.
        time: A date for each text. Each feature is then also measured by period, and tested for
            change.
        period: "day", "week", "month", "quarter" or "year". Defaults to weeks for up to half a
            year, and to months for longer.
        date_format: As for `optimize`.
        segments: A name for each text, such as its market, to measure and test by.
        verbose: Whether to show progress.
    """
    slices = slices_of(texts, time, segments, period, date_format)
    options = Options(reader, judge, embedder, language, read_all, verbose)
    return take_measurement(texts, as_codebook(features), options, slices)
