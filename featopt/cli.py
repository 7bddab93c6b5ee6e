"""The `featopt` command. Each command imports what it needs, so that `--help` is instant."""

import inspect
import io
import sys
import warnings
from collections.abc import Callable
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import featopt
from featopt.bench.command import app as bench
from featopt.errors import FeatoptError, InputError
from featopt.pipeline.options import Options
from featopt.runtime.terminal import printable
from featopt.tables.dialect import Dialect

if TYPE_CHECKING:
    from featopt.result import Result


def _examples(*commands: str) -> str:
    return "\n\n".join(["Examples:" if commands[1:] else "Example:", *commands])


app = typer.Typer(
    help="Discover interpretable features in labelled text.",
    epilog=_examples(
        'featopt fit reviews.csv --task "Was it returned?" --out run/',
        "featopt report run/",
        "featopt predict run/ new.csv --out predictions.csv",
    ),
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they print local variables, which hold the user's text
)
app.add_typer(bench, name="bench")


def _option(meaning: str, **more: Any) -> Any:
    return typer.Option(help=meaning, **more)


def _with_options(*declared: Any) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Puts a flag in place of `**options`, for each field of these classes that declares one."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        signature = inspect.signature(command)
        *own, rest = signature.parameters.values()
        for each in (x for options in declared for x in fields(options) if x.metadata):
            option = typer.Option(f"--{each.name.replace('_', '-')}", help=each.metadata["help"])
            flag: Any = Annotated[each.metadata.get("type", each.type), option]
            own.append(
                rest.replace(
                    name=each.name, kind=rest.KEYWORD_ONLY, default=each.default, annotation=flag
                )
            )
            command.__annotations__[each.name] = flag
        vars(command)["__signature__"] = signature.replace(parameters=own)
        return command

    return decorate


Table = Annotated[Path, typer.Argument(help="CSV, TSV, JSON Lines, Parquet, xlsx, Stata or SPSS.")]
RunFolder = Annotated[Path, typer.Argument(help="The folder that `fit` wrote.")]
OutFile = Annotated[Path, _option("The file to write, in the format that its suffix names.")]
Encoding = Annotated[str, _option("The encoding of the files that are read.")]
Force = Annotated[
    bool, typer.Option("--force", help="Replace another run, or a workbook with your own sheets.")
]
Exact = Annotated[
    bool, typer.Option("--exact", help="In CSV, put no apostrophe before = + - or @.")
]
TextColumn = Annotated[str | None, _option("The column of texts. Default: the same as in `fit`.")]
OtherReader = Annotated[str | None, _option("Read with this model, not the one `fit` used.")]
VLLMFlags = Annotated[str | None, _option("vLLM's own flags, in quotes, for a vllm:MODEL.")]
RayAddress = Annotated[str | None, _option("Read on the Ray cluster at this address, or `auto`.")]
Workers = Annotated[int | None, _option("How many actors read, with --ray.", min=1)]


@app.command(
    epilog=_examples(
        'featopt fit reviews.csv --task "Was it returned?" --out run/',
        'featopt fit mail.xlsx --text body --label urgent --task "Is it urgent?" --dry-run',
        'featopt fit essays.jsonl --task "How good is it?" --lm vllm:Qwen/Qwen3-4B --out run/',
    )
)
@_with_options(Options, Dialect)
def fit(
    file: Table,
    task: Annotated[str, _option("What the label means, in a sentence.")],
    out: Annotated[
        Path | None, _option("The folder for the result. The same command resumes it.")
    ] = None,
    text: Annotated[str, _option("The column of texts.")] = "text",
    versus: Annotated[str | None, _option("A second column of texts, for a preference.")] = None,
    label: Annotated[
        list[str] | None,
        _option(
            "The column of labels or, with --versus, none if --text always wins. Repeat it if each "
            "tag or answer has a column. Default: label."
        ),
    ] = None,
    test: Annotated[Path | None, _option("A file to score on, in place of a holdout.")] = None,
    describe: Annotated[
        list[str] | None, _option("LABEL=MEANING, once for each class, or for low and high.")
    ] = None,
    method: Annotated[str, _option("The method of discovery: pooled, apo or autoqual.")] = "pooled",
    vllm_flags: VLLMFlags = None,
    require: Annotated[
        list[str] | None, _option("A feature to keep in any case, as a statement. Repeatable.")
    ] = None,
    codebook: Annotated[Path | None, _option("A table of features to keep in any case.")] = None,
    groups: Annotated[str | None, _option("A column of ids that must not be split.")] = None,
    control: Annotated[
        list[str] | None, _option("A column that the features must add to. Repeatable.")
    ] = None,
    sample_weight: Annotated[str | None, _option("A column of weights.")] = None,
    dates: Annotated[
        str | None, _option("A column of dates or numbers. The latest rows are held out.")
    ] = None,
    segments: Annotated[str | None, _option("A column to break the report down by.")] = None,
    memory: Annotated[Path | None, _option("A folder of earlier tasks, to use and add to.")] = None,
    encoder: Annotated[str | None, _option("Also fit with an encoder: frozen or trained.")] = None,
    max_reads: Annotated[int | None, _option("A cap on the values that are read.")] = None,
    max_tokens: Annotated[int | None, _option("A cap on the tokens of all requests.")] = None,
    max_seconds: Annotated[float | None, _option("A cap on this command's time.")] = None,
    max_trials: Annotated[int | None, _option("A cap on the search's trials.")] = None,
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
    from featopt.pipeline.config import Config, check_method
    from featopt.pipeline.estimate import forecast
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
    layout = Layout(
        [text, *filter(None, [versus])], label or ["label"], named, control or [], dialect
    )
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
    with run(texts, labels, config, text_columns=layout.texts) as result:
        print(result)
    if out and not featopt.load(out)._record.has_users_work:  # an edited result there is kept
        print(f"Saved in {out}. For the full report: featopt report {out}", file=sys.stderr)


@app.command(epilog=_examples("featopt report run/", "featopt report run/ --tables tables.xlsx"))
def report(
    run: RunFolder,
    out: Annotated[Path | None, _option("The file to write. Default: RUN/report.html.")] = None,
    tables: Annotated[Path | None, _option("Also write the tables, to this .xlsx file.")] = None,
    codebook: Annotated[Path | None, _option("Also write the features, to this table.")] = None,
    force: Force = False,
) -> None:
    """Write a result as one HTML page that needs no network, and no model."""
    from featopt.fitted.outputs import report_output

    result = featopt.load(run)
    page = report_output(out or run / "report.html", is_named=bool(out))
    if codebook is not None:
        result.codebook(codebook, overwrite=force)
        print(f"Wrote {codebook}", file=sys.stderr)
    if tables is not None:
        print(f"Wrote {result.export(tables, overwrite=force)}", file=sys.stderr)
    print(f"Wrote {result.report(page)}", file=sys.stderr)


@app.command(
    epilog=_examples(
        "featopt review run/ --out review.xlsx",
        "featopt review run/ --answers review.xlsx --out reviewed/ --move-cuts",
    )
)
def review(
    run: RunFolder,
    out: Annotated[
        Path | None, _option("A new file for the texts or, with --answers, a folder to save in.")
    ] = None,
    answers: Annotated[Path | None, _option("That file, with yes or no filled in.")] = None,
    feature: Annotated[list[str] | None, _option("Hand out only this one. Repeatable.")] = None,
    size: Annotated[int, _option("How many texts to hand out for each feature.")] = 40,
    move_cuts: Annotated[
        bool, typer.Option("--move-cuts", help="Move the cuts to suit the answers, and refit.")
    ] = False,
    encoding: Encoding = "utf-8",
    force: Force = False,
) -> None:
    """Hand out texts for a person to judge, or take their answers back. It needs no model."""
    result = featopt.load(run)
    if answers is None:
        if out is None or move_cuts:
            raise InputError("Name a file for the texts with --out, or give their --answers.")
        sheet = result.review(out=out, features=feature or None, size=size, overwrite=force)
        print(f"Wrote {len(sheet):,} rows to {out}. Fill in `answer`, and then:", file=sys.stderr)
        print(f"featopt review {run} --answers {out} --out {run}", file=sys.stderr)
        return
    if feature:
        raise InputError("--feature hands texts out. Give --answers without it.")
    if out:
        _check_new_run(out, answers, force or (out.exists() and out.samefile(run)))
    reviewed = result.review(answers, move_cuts=move_cuts, encoding=encoding)
    if out:
        reviewed.save(out, overwrite=True)
    print(reviewed)
    print(f"Saved in {out}." if out else "Not saved: name a folder with --out.", file=sys.stderr)


@app.command(epilog=_examples("featopt transform run/ new.csv --out features.csv"))
@_with_options(Dialect)
def transform(
    run: RunFolder,
    file: Table,
    out: OutFile,
    text: TextColumn = None,
    typed: Annotated[bool, typer.Option("--typed", help="One typed column per feature.")] = False,
    raw: Annotated[bool, typer.Option("--raw", help="The reader's scores, uncut.")] = False,
    reader: OtherReader = None,
    vllm_flags: VLLMFlags = None,
    ray: RayAddress = None,
    workers: Workers = None,
    force: Force = False,
    exact: Exact = False,
    **dialect: Any,
) -> None:
    """Write the features' values, a row for each row of a file. Repeat it to resume."""
    from featopt.inference.files import FileJob

    with _load(run, reader, vllm_flags) as result:
        state = result._reading(typed, raw)
        job = FileJob(
            state,
            file,
            out,
            text,
            Dialect(**dialect),
            overwrite=force,
            exact=exact,
            cluster=_cluster(ray, workers),
        )
        print(f"Wrote {job.transform(typed):,} rows to {out}", file=sys.stderr)


@app.command(epilog=_examples("featopt predict run/ new.csv --out predictions.csv"))
@_with_options(Dialect)
def predict(
    run: RunFolder,
    file: Table,
    out: OutFile,
    text: TextColumn = None,
    versus: Annotated[
        str | None, _option("The second column of texts. Default: the same as in `fit`.")
    ] = None,
    with_encoder: Annotated[
        bool, typer.Option("--with-encoder", help="Use the encoder that `fit --encoder` added.")
    ] = False,
    reader: OtherReader = None,
    vllm_flags: VLLMFlags = None,
    ray: RayAddress = None,
    workers: Workers = None,
    force: Force = False,
    exact: Exact = False,
    **dialect: Any,
) -> None:
    """Write a file's own columns, and a `prediction` for each row."""
    from featopt.inference.files import FileJob

    with _load(run, reader, vllm_flags) as result:
        job = FileJob(
            result._state,
            file,
            out,
            text,
            Dialect(**dialect),
            overwrite=force,
            exact=exact,
            cluster=_cluster(ray, workers),
            predicts=True,
            versus=versus,
        )
        print(f"Wrote {job.predict(with_encoder):,} rows to {out}", file=sys.stderr)


@app.command(
    epilog=_examples(
        "featopt measure mail.csv --codebook codebook.xlsx --out values.csv --evidence",
        'featopt measure mail.csv --feature "The text asks for a refund." --review review.xlsx',
    )
)
@_with_options(Dialect)
def measure(
    file: Table,
    codebook: Annotated[Path | None, _option("A table of features, with `description`.")] = None,
    feature: Annotated[list[str] | None, _option("A feature, as a statement. Repeatable.")] = None,
    out: Annotated[Path | None, _option("The file for the values, a row for each row.")] = None,
    text: Annotated[str, _option("The column of texts.")] = "text",
    evidence: Annotated[
        bool, typer.Option("--evidence", help="Also write the sentence behind each yes.")
    ] = False,
    review: Annotated[Path | None, _option("A new file of texts for a person to judge.")] = None,
    answers: Annotated[Path | None, _option("That file, with yes or no filled in.")] = None,
    move_cuts: Annotated[
        bool, typer.Option("--move-cuts", help="Move the cuts to suit the answers.")
    ] = False,
    save_codebook: Annotated[Path | None, _option("A new file for the features and cuts.")] = None,
    reader: Annotated[str | None, _option("The model that reads, named as for `fit`.")] = None,
    language: Annotated[str | None, _option("That of the texts. Default: detected.")] = None,
    vllm_flags: VLLMFlags = None,
    force: Force = False,
    **dialect: Any,
) -> None:
    """Read features that you already have from texts with no labels. Nothing is searched."""
    from featopt.engines.connect import with_vllm_flags
    from featopt.features.naming import check_features
    from featopt.fitted.outputs import check_new_tables, table_output
    from featopt.measurement import take_measurement
    from featopt.tables.codebook import as_codebook
    from featopt.tables.review_sheet import read_sheet
    from featopt.tables.table import read_table

    if (evidence and not out) or (move_cuts and not answers):
        raise InputError("--evidence needs --out, and --move-cuts needs --answers.")
    inputs, encoding = [file, *filter(None, [codebook, answers])], dialect["encoding"]
    if out:
        table_output(out, (), inputs, force)
    check_new_tables(filter(None, [review, save_codebook]), [*inputs, *filter(None, [out])], force)
    if answers:
        read_sheet(answers, encoding)  # so that a fault in it shows before any model time
    book = as_codebook(codebook, encoding)
    book = replace(book, features=check_features([*book.features, *(feature or ())]))
    _, (texts,) = read_table(file, [text], **dialect)
    (source,) = with_vllm_flags(vllm_flags, reader)
    with take_measurement(texts, book, source, None, language, verbose=True) as measured:
        if answers:
            measured = measured.review(answers, move_cuts=move_cuts, encoding=encoding)
        print(measured)
        if out:
            measured.export(out, evidence=evidence, overwrite=force)
        if review:
            measured.review(out=review, overwrite=force)
        if save_codebook:
            measured.codebook(save_codebook, overwrite=force)
    for path in filter(None, [out, review, save_codebook]):
        print(f"Wrote {path}", file=sys.stderr)


@app.command(epilog=_examples("featopt distill run/ unlabelled.csv --out fast-run/"))
@_with_options(Dialect)
def distill(
    run: RunFolder,
    file: Table,
    out: Annotated[Path, _option("A new folder for the distilled result.")],
    text: TextColumn = None,
    encoder: Annotated[str | None, _option("The pretrained encoder to start from.")] = None,
    layers: Annotated[int | None, _option("Keep only its first layers, for speed.")] = None,
    epochs: Annotated[int | None, _option("Passes over the texts.")] = None,
    reader: OtherReader = None,
    vllm_flags: VLLMFlags = None,
    force: Force = False,
    **dialect: Any,
) -> None:
    """Train one small encoder, on some thousands of texts, to read in place of the reader."""
    from featopt.tables.table import read_table

    _check_new_run(out, file, force)
    given = {"encoder": encoder, "layers": layers, "epochs": epochs}
    options: dict[str, Any] = {name: x for name, x in given.items() if x is not None}
    with _load(run, reader, vllm_flags) as result:
        _, (texts,) = read_table(file, [result._record.column_of_texts(text)], **dialect)
        distilled = result.distill(texts, **options)
    distilled.save(out, overwrite=True)
    print(distilled)
    print(f"Saved in {out}.", file=sys.stderr)


@app.command(epilog=_examples("featopt memory tasks/ --clear"))
def memory(
    folder: Annotated[Path, typer.Argument(help="The folder that `fit --memory` wrote.")],
    clear: Annotated[bool, typer.Option("--clear", help="Forget every task.")] = False,
) -> None:
    """List the tasks that a memory holds, or forget them."""
    if not folder.is_dir():
        raise InputError(f"There is no folder {folder}.")
    if clear:
        print(f"Tasks forgotten: {featopt.Memory(folder).clear()}")
        return
    tasks = featopt.Memory(folder).tasks()
    print(f"Tasks remembered: {len(tasks)}")
    for each in tasks.itertuples():
        print(f"{printable(each.task.splitlines()[0])} ({each.method}): {', '.join(each.features)}")


@app.command(epilog=_examples("featopt doctor", "featopt doctor --lm http://host:8000/v1"))
def doctor(
    lm: Annotated[str | None, _option("Also check this model, named as for `fit`.")] = None,
    vllm_flags: VLLMFlags = None,
) -> None:
    """Check this machine, and a model: schemas, logprobs, thinking, prefix caching and speed."""
    from featopt.engines.connect import with_vllm_flags
    from featopt.pipeline.doctor import examine

    failed = []
    for subject, finding in examine(*with_vllm_flags(vllm_flags, lm)):
        print(f"{finding.verdict:8}{subject}: {printable(finding.words)}", flush=True)
        failed += [subject] * (finding.verdict == "FAILED")
    if failed:
        raise FeatoptError(f"Checks that failed: {', '.join(failed)}.")
    if lm is None:
        print("To check a model too, name it with --lm.", file=sys.stderr)


def _check_new_run(out: Path, source: Path, may_replace: bool) -> None:
    from featopt.fitted.outputs import check_run_output
    from featopt.fitted.run_folder import is_run

    check_run_output(out.expanduser(), [source])
    if is_run(out.expanduser()) and not may_replace:
        raise InputError(f"{out} already holds a result. Name another folder, or pass --force.")


def _load(run: Path, reader: str | None, vllm_flags: str | None) -> "Result":
    from featopt.engines.connect import with_vllm_flags

    if vllm_flags is not None and reader is None:
        reader = featopt.load(run)._record.reader.source
    (source,) = with_vllm_flags(vllm_flags, reader)
    return featopt.load(run, reader=source)


def _cluster(ray: str | None, workers: int | None) -> Any:
    from featopt.inference.ray_cluster import Cluster

    if workers and not ray:
        raise InputError("--workers needs a cluster. Name one with --ray.")
    return Cluster(ray, workers) if ray else None


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a definition may hold any character
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {printable(message)}\n"
    try:
        app(prog_name="featopt")
    except FeatoptError as error:
        print(f"Error: {printable(error)}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
