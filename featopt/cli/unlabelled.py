"""The commands for texts that have no labels."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

import featopt
from featopt.cli.shared import (
    Force,
    ReadAll,
    Table,
    Teach,
    TextColumns,
    VLLMFlags,
    examples,
    option,
    with_options,
)
from featopt.errors import InputError
from featopt.tables.dialect import Dialect

commands = typer.Typer()


@commands.command(
    epilog=examples(
        "featopt measure mail.csv --codebook codebook.xlsx --out values.csv --evidence",
        'featopt measure mail.csv --feature "The text asks for a refund." --review review.xlsx',
    )
)
@with_options(Dialect)
def measure(
    file: Table,
    codebook: Annotated[Path | None, option("A table of features, with `description`.")] = None,
    feature: Annotated[list[str] | None, option("A feature, as a statement. Repeatable.")] = None,
    out: Annotated[Path | None, option("The file for the values, a row for each row.")] = None,
    text: TextColumns = None,
    dates: Annotated[str | None, option("A column of dates, to measure and test by.")] = None,
    period: Annotated[str | None, option("day, week, month, quarter or year.")] = None,
    date_format: Annotated[str | None, option("That of --dates, such as %d/%m/%Y.")] = None,
    segments: Annotated[str | None, option("A column of kinds of text, likewise.")] = None,
    tables: Annotated[Path | None, option("An .xlsx file for the periods and segments.")] = None,
    chart: Annotated[Path | None, option("A .png file for their chart: by period, if any.")] = None,
    evidence: Annotated[
        bool, typer.Option("--evidence", help="Also write the sentence behind each yes.")
    ] = False,
    review: Annotated[Path | None, option("A new file of texts for a person to judge.")] = None,
    teach: Teach = 0,
    answers: Annotated[Path | None, option("That file, with yes or no filled in.")] = None,
    move_cuts: Annotated[
        bool, typer.Option("--move-cuts", help="Let all the answers correct the values.")
    ] = False,
    save_codebook: Annotated[Path | None, option("A new file for the features and cuts.")] = None,
    reader: Annotated[str | None, option("The model that reads, named as for `fit`.")] = None,
    embedder: Annotated[str | None, option("The sentence encoder, likewise.")] = None,
    read_all: ReadAll = False,
    language: Annotated[str | None, option("That of the texts. Default: detected.")] = None,
    vllm_flags: VLLMFlags = None,
    force: Force = False,
    **dialect: Any,
) -> None:
    """Read features that you already have from texts with no labels. Nothing is searched."""
    from featopt.engines.connect import with_vllm_flags
    from featopt.features.naming import check_features
    from featopt.fitted.outputs import chart_output, check_new_tables, table_output, workbook_output
    from featopt.measurement import slices_of, take_measurement
    from featopt.pipeline.measuring import Options
    from featopt.runtime.files import replacing
    from featopt.tables.codebook import as_codebook
    from featopt.tables.labelled import read_texts
    from featopt.tables.review_sheet import read_sheet
    from featopt.tables.writing import write_workbook

    if (evidence and not out) or (move_cuts and not answers):
        raise InputError("--evidence needs --out, and --move-cuts needs --answers.")
    if teach and not review:
        raise InputError("--teach needs --review.")
    if (tables or chart) and not (dates or segments):
        raise InputError("--tables and --chart need --dates or --segments.")
    inputs, encoding = [file, *filter(None, [codebook, answers])], dialect["encoding"]
    if out:
        table_output(out, (), inputs, force)
    check_new_tables(
        filter(None, [review, save_codebook, tables]), [*inputs, *filter(None, [out])], force
    )
    tables, chart = tables and workbook_output(tables, {}, True), chart and chart_output(chart)
    if answers:
        read_sheet(answers, encoding)  # so that a fault in it shows before any model time
    book = as_codebook(codebook, encoding)
    book = replace(book, features=check_features([*book.features, *(feature or ())]))
    texts, (times, kinds) = read_texts(file, text or ["text"], [dates, segments], dialect)
    slices = slices_of(texts, times, kinds, period, date_format)
    (source,) = with_vllm_flags(vllm_flags, reader)
    options = Options(source, None, embedder, language, read_all)
    with take_measurement(texts, book, options, slices) as measured:
        if answers:
            measured = measured.review(answers, move_cuts=move_cuts, encoding=encoding)
        print(measured)
        if out:
            measured.export(out, evidence=evidence, overwrite=force)
        if review:
            measured.review(out=review, teach=teach, overwrite=force)
        if save_codebook:
            measured.codebook(save_codebook, overwrite=force)
    if tables:
        with replacing(tables) as staged:
            write_workbook(measured.tables(), staged)
    if chart:
        with replacing(chart) as staged:
            next(iter(measured.plots().values())).savefig(staged, format="png", dpi=150)
    for path in filter(None, [out, review, save_codebook, tables, chart]):
        print(f"Wrote {path}", file=sys.stderr)


@commands.command(
    epilog=examples("featopt compare may.csv june.csv --text body --out differences.csv")
)
@with_options(Dialect)
def compare(
    first: Table,
    second: Table,
    text: TextColumns = None,
    out: Annotated[Path | None, option("A new file for the table of differences.")] = None,
    run_dir: Annotated[Path | None, option("A folder for the search, to resume it.")] = None,
    lm: Annotated[str | None, option("The model that proposes, named as for `fit`.")] = None,
    reader: Annotated[str | None, option("The model that reads. Default: --lm.")] = None,
    vllm_flags: VLLMFlags = None,
    effort: Annotated[str | None, option("quick, standard or thorough.")] = None,
    language: Annotated[str | None, option("That of the texts. Default: detected.")] = None,
    seed: Annotated[int, option("Fixes the splits and the sampling.")] = 0,
    force: Force = False,
    **dialect: Any,
) -> None:
    """Find what is commoner in one file's texts than in another's."""
    from featopt.engines.connect import with_vllm_flags
    from featopt.fitted.outputs import check_new_tables
    from featopt.runtime.files import replacing
    from featopt.tables.labelled import read_texts
    from featopt.tables.writing import write_table

    check_new_tables(filter(None, [out]), [first, second], force)
    a, b = (read_texts(each, text or ["text"], [], dialect)[0] for each in (first, second))
    names = (first.name, second.name) if first.name != second.name else ("the first", "the second")
    models = dict(zip(("lm", "reader"), with_vllm_flags(vllm_flags, lm, reader), strict=True))
    options: Any = {"effort": effort, "language": language, "seed": seed, **models}
    compared = featopt.compare(a, b, names=names, run_dir=run_dir, overwrite=force, **options)
    print(compared)
    if out:
        with replacing(out.expanduser()) as staged:
            write_table(lambda: iter([compared.differences.reset_index()]), staged)
        print(f"Wrote {out}", file=sys.stderr)
