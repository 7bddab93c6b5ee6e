"""`featopt fit`."""

import sys
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

import typer

import featopt
from featopt.cli.shared import (
    Force,
    Table,
    TextColumns,
    VLLMFlags,
    examples,
    option,
    with_options,
)
from featopt.errors import InputError
from featopt.pipeline.options import Options
from featopt.tables.dialect import Dialect

commands = typer.Typer()


@commands.command(
    epilog=examples(
        'featopt fit reviews.csv --task "Was it returned?" --out run/',
        'featopt fit mail.xlsx --text body --label urgent --task "Is it urgent?" --dry-run',
        'featopt fit essays.jsonl --task "How good is it?" --lm vllm:Qwen/Qwen3-4B --out run/',
    )
)
@with_options(Options, Dialect)
def fit(
    file: Table,
    task: Annotated[str, option("What the label means, in a sentence.")],
    out: Annotated[
        Path | None, option("The folder for the result. The same command resumes it.")
    ] = None,
    text: TextColumns = None,
    versus: Annotated[str | None, option("A second column of texts, for a preference.")] = None,
    label: Annotated[
        list[str] | None,
        option(
            "The column of labels or, with --versus, none if --text always wins. Repeat it if each "
            "tag or answer has a column. Default: label."
        ),
    ] = None,
    test: Annotated[Path | None, option("A file to score on, in place of a holdout.")] = None,
    describe: Annotated[
        list[str] | None, option("LABEL=MEANING, once for each class, or for low and high.")
    ] = None,
    method: Annotated[str, option("The method of discovery: pooled, apo or autoqual.")] = "pooled",
    vllm_flags: VLLMFlags = None,
    require: Annotated[
        list[str] | None, option("A feature to keep in any case, as a statement. Repeatable.")
    ] = None,
    codebook: Annotated[Path | None, option("A table of features to keep in any case.")] = None,
    groups: Annotated[str | None, option("A column of ids that must not be split.")] = None,
    control: Annotated[
        list[str] | None, option("A column that the features must add to. Repeatable.")
    ] = None,
    sample_weight: Annotated[str | None, option("A column of weights.")] = None,
    dates: Annotated[
        str | None, option("A column of dates or numbers. The latest rows are held out.")
    ] = None,
    segments: Annotated[str | None, option("A column to break the report down by.")] = None,
    memory: Annotated[Path | None, option("A folder of earlier tasks, to use and add to.")] = None,
    encoder: Annotated[str | None, option("Also fit with an encoder: frozen or trained.")] = None,
    max_reads: Annotated[int | None, option("A cap on the values that are read.")] = None,
    max_tokens: Annotated[int | None, option("A cap on the tokens of all requests.")] = None,
    max_seconds: Annotated[float | None, option("A cap on this command's time.")] = None,
    max_trials: Annotated[int | None, option("A cap on the search's trials.")] = None,
    dry_run: Annotated[
        bool,
        typer.Option("--dry-run", help="Only check the call, and estimate its reads and tokens."),
    ] = False,
    timed: Annotated[
        bool, typer.Option("--time", help="With --dry-run: load the models, and estimate the time.")
    ] = False,
    quiet: Annotated[bool, typer.Option("--quiet", help="Show no progress.")] = False,
    force: Force = False,
    **options: Any,
) -> None:
    """Discover features, fit a model on them, and score it on unseen rows."""
    from featopt.api import run
    from featopt.engines.connect import with_vllm_flags
    from featopt.fitted.outputs import check_run_output
    from featopt.forecast import forecast
    from featopt.pipeline.config import Config, check_method
    from featopt.tables.codebook import as_codebook
    from featopt.tables.labelled import Layout

    if timed and not dry_run:
        raise InputError("--time goes with --dry-run.")
    if out is None and not dry_run:
        raise InputError("Name a folder for the result with --out.")
    if any("=" not in entry for entry in describe or ()):
        raise InputError("--describe takes LABEL=MEANING, such as --describe 1=returned.")
    if memory and method.lower() == "apo":
        raise InputError("The method apo does not use a memory.")
    extras = {"memory": memory, "encoder": encoder and encoder.lower()}
    settings = check_method(method, None, **{name: x for name, x in extras.items() if x})
    budget = featopt.Budget(
        reads=max_reads, tokens=max_tokens, seconds=max_seconds, trials=max_trials
    )
    if out and not dry_run:
        check_run_output(out.expanduser(), [file, *filter(None, [test, codebook])])
    dialect = {each.name: options.pop(each.name) for each in fields(Dialect)}
    if len(order := options["label_order"] or []) == 1:
        options["label_order"] = order[0].split(",")
    named = {"groups": groups, "sample_weight": sample_weight, "time": dates, "segments": segments}
    layout = Layout(text or ["text"], label or ["label"], named, control or [], dialect, versus)
    options["kind"], rows = layout.kind(options["kind"]), layout.read(file)
    texts, labels = rows.pop("texts"), rows.pop("labels")
    holdout = "auto" if test is None else layout.read(test)
    options["lm"], options["reader"] = with_vllm_flags(vllm_flags, options["lm"], options["reader"])
    config = Config(
        task=task,
        method=settings,
        features=[*as_codebook(codebook, dialect["encoding"]).features, *(require or ())],
        label_descriptions=dict(entry.split("=", 1) for entry in describe or ()),
        holdout=holdout,
        budget=budget,
        run_dir=out,
        overwrite=force,
        verbose=not quiet,
        **rows,
        **options,
    )
    if dry_run:
        print(forecast(texts, labels, config, timed))
        return
    columns = [] if layout.texts[1:] else [*layout.texts, *filter(None, [versus])]
    with run(texts, labels, config, columns) as result:
        print(result)
    if (
        out and not (saved := featopt.load(out)).edits and saved.reviews is None
    ):  # or else that is kept
        print(f"Saved in {out}. For the full report: featopt report {out}", file=sys.stderr)
