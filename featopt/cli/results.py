"""The commands that show, check and change a result."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import featopt
from featopt.cli.shared import (
    Encoding,
    Force,
    OtherReader,
    RunFolder,
    Table,
    Teach,
    TextColumn,
    VLLMFlags,
    check_new_run,
    examples,
    loaded,
    option,
    with_options,
)
from featopt.errors import InputError
from featopt.tables.dialect import Dialect

commands = typer.Typer()


@commands.command(
    epilog=examples("featopt report run/", "featopt report run/ --tables tables.xlsx")
)
def report(
    run: RunFolder,
    out: Annotated[Path | None, option("The file to write. Default: RUN/report.html.")] = None,
    tables: Annotated[Path | None, option("Also write the tables, to this .xlsx file.")] = None,
    codebook: Annotated[Path | None, option("Also write the features, to this table.")] = None,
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


@commands.command(
    epilog=examples(
        "featopt review run/ --out review.xlsx",
        "featopt review run/ --answers review.xlsx --out reviewed/ --move-cuts",
    )
)
def review(
    run: RunFolder,
    out: Annotated[
        Path | None, option("A new file for the texts or, with --answers, a folder to save in.")
    ] = None,
    answers: Annotated[
        list[Path] | None, option("That file, with yes or no filled in. Twice for two reviewers.")
    ] = None,
    feature: Annotated[list[str] | None, option("Hand out only this one. Repeatable.")] = None,
    size: Annotated[int, option("How many texts to hand out for each feature.")] = 40,
    teach: Teach = 0,
    move_cuts: Annotated[
        bool, typer.Option("--move-cuts", help="Let all the answers correct the values.")
    ] = False,
    encoding: Encoding = "utf-8",
    force: Force = False,
) -> None:
    """Hand out texts for a person to judge, or take their answers back. It needs no reader."""
    result = featopt.load(run)
    if not answers:
        if out is None or move_cuts:
            raise InputError("Name a file for the texts with --out, or give their --answers.")
        sheet = result.review(
            out=out, features=feature or None, size=size, teach=teach, overwrite=force
        )
        print(f"Wrote {len(sheet):,} rows to {out}. Fill in `answer`, and then:", file=sys.stderr)
        print(f"featopt review {run} --answers {out} --out {run}", file=sys.stderr)
        return
    if feature or teach:
        raise InputError("--feature and --teach hand texts out. Give --answers without them.")
    if out:
        check_new_run(out, answers, force or (out.exists() and out.samefile(run)))
    reviewed = result.review([*answers], move_cuts=move_cuts, encoding=encoding)
    if out:
        reviewed.save(out, overwrite=True)
    print(reviewed)
    print(f"Saved in {out}." if out else "Not saved: name a folder with --out.", file=sys.stderr)


@commands.command(epilog=examples("featopt distill run/ unlabelled.csv --out fast-run/"))
@with_options(Dialect)
def distill(
    run: RunFolder,
    file: Table,
    out: Annotated[Path, option("A new folder for the distilled result.")],
    text: TextColumn = None,
    encoder: Annotated[str | None, option("The pretrained encoder to start from.")] = None,
    layers: Annotated[int | None, option("Keep only its first layers, for speed.")] = None,
    epochs: Annotated[int | None, option("Passes over the texts.")] = None,
    reader: OtherReader = None,
    vllm_flags: VLLMFlags = None,
    force: Force = False,
    **dialect: Any,
) -> None:
    """Train one small encoder, on some thousands of texts, to read in place of the reader."""
    check_new_run(out, [file], force)
    given = {"encoder": encoder, "layers": layers, "epochs": epochs}
    options: dict[str, Any] = {name: x for name, x in given.items() if x is not None}
    with loaded(run, reader, vllm_flags) as result:
        distilled = result.distill(result.read_file(file, text, **dialect), **options)
    distilled.save(out, overwrite=True)
    print(distilled)
    print(f"Saved in {out}.", file=sys.stderr)
