"""The commands that apply a result to a file."""

import sys
from typing import Annotated, Any

import typer

from featopt.cli.shared import (
    Exact,
    Force,
    OtherReader,
    OutFile,
    RayAddress,
    ReadAll,
    RunFolder,
    Table,
    TextColumn,
    VLLMFlags,
    Workers,
    examples,
    loaded,
    option,
    with_options,
)
from featopt.tables.dialect import Dialect

commands = typer.Typer()


@commands.command(epilog=examples("featopt transform run/ new.csv --out features.csv"))
@with_options(Dialect)
def transform(
    run: RunFolder,
    file: Table,
    out: OutFile,
    text: TextColumn = None,
    typed: Annotated[bool, typer.Option("--typed", help="One typed column per feature.")] = False,
    raw: Annotated[bool, typer.Option("--raw", help="The raw scores, uncut.")] = False,
    read_all: ReadAll = False,
    reader: OtherReader = None,
    vllm_flags: VLLMFlags = None,
    ray: RayAddress = None,
    workers: Workers = None,
    force: Force = False,
    exact: Exact = False,
    **dialect: Any,
) -> None:
    """Write the features' values, a row for each row of a file. Repeat it to resume."""
    more: Any = {"overwrite": force, "exact": exact, "ray": ray, "workers": workers, **dialect}
    more["read_all"] = read_all
    with loaded(run, reader, vllm_flags) as result:
        count = result.transform_file(file, out, text=text, typed=typed, raw=raw, **more)
    print(f"Wrote {count:,} rows to {out}", file=sys.stderr)


@commands.command(epilog=examples("featopt predict run/ new.csv --out predictions.csv"))
@with_options(Dialect)
def predict(
    run: RunFolder,
    file: Table,
    out: OutFile,
    text: TextColumn = None,
    versus: Annotated[
        str | None, option("The second column of texts. Default: the same as in `fit`.")
    ] = None,
    with_encoder: Annotated[
        bool, typer.Option("--with-encoder", help="Use the encoder that `fit --encoder` added.")
    ] = False,
    read_all: ReadAll = False,
    reader: OtherReader = None,
    vllm_flags: VLLMFlags = None,
    ray: RayAddress = None,
    workers: Workers = None,
    force: Force = False,
    exact: Exact = False,
    **dialect: Any,
) -> None:
    """Write a file's own columns, and a `prediction` for each row."""
    more: Any = {"overwrite": force, "exact": exact, "ray": ray, "workers": workers, **dialect}
    more["read_all"] = read_all
    with loaded(run, reader, vllm_flags) as result:
        count = result.predict_file(
            file, out, text=text, versus=versus, with_encoder=with_encoder, **more
        )
    print(f"Wrote {count:,} rows to {out}", file=sys.stderr)
