"""The flags, and the small steps, that several commands have."""

import inspect
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import featopt
from featopt.errors import InputError

if TYPE_CHECKING:
    from featopt.result import Result


def examples(*commands: str) -> str:
    return "\n\n".join(["Examples:" if commands[1:] else "Example:", *commands])


def option(meaning: str, **more: Any) -> Any:
    return typer.Option(help=meaning, **more)


def with_options(*declared: Any) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Puts a flag in place of `**options`, for each field of these classes that declares one."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        signature = inspect.signature(command)
        *own, rest = signature.parameters.values()
        for each in (x for options in declared for x in fields(options) if x.metadata):
            declared_flag = typer.Option(
                f"--{each.name.replace('_', '-')}", help=each.metadata["help"]
            )
            flag: Any = Annotated[each.metadata.get("type", each.type), declared_flag]
            own.append(
                rest.replace(
                    name=each.name, kind=rest.KEYWORD_ONLY, default=each.default, annotation=flag
                )
            )
            command.__annotations__[each.name] = flag
        vars(command)["__signature__"] = signature.replace(parameters=own)
        return command

    return decorate


Table = Annotated[
    Path,
    typer.Argument(help="CSV, TSV, JSON Lines, xlsx, Stata, SPSS, or a Parquet file or folder."),
]
RunFolder = Annotated[Path, typer.Argument(help="The folder that `fit` wrote.")]
OutFile = Annotated[Path, option("The file to write, in the format that its suffix names.")]
Encoding = Annotated[str, option("The encoding of the files that are read.")]
Force = Annotated[
    bool, typer.Option("--force", help="Replace another run, or a workbook with your own sheets.")
]
Exact = Annotated[
    bool, typer.Option("--exact", help="In CSV, put no apostrophe before = + - or @.")
]
ReadAll = Annotated[
    bool, typer.Option("--read-all", help="Read every text, even where a surrogate is sure.")
]
Teach = Annotated[int, option("How many more texts to hand out, whose answers correct the values.")]
TextColumn = Annotated[
    list[str] | None, option("The column of texts, or of each field. Default: as in `fit`.")
]
TextColumns = Annotated[
    list[str] | None, option("The column of texts. Repeat it for rows with fields. Default: text.")
]
OtherReader = Annotated[str | None, option("Read with this model, not the one `fit` used.")]
VLLMFlags = Annotated[str | None, option("vLLM's own flags, in quotes, for a vllm:MODEL.")]
RayAddress = Annotated[str | None, option("Read on the Ray cluster at this address, or `auto`.")]
Workers = Annotated[int | None, option("How many actors read, with --ray.", min=1)]


def check_new_run(out: Path, sources: list[Path], may_replace: bool) -> None:
    from featopt.fitted.outputs import check_run_output
    from featopt.fitted.run_folder import is_run

    check_run_output(out.expanduser(), sources)
    if is_run(out.expanduser()) and not may_replace:
        raise InputError(f"{out} already holds a result. Name another folder, or pass --force.")


def loaded(run: Path, reader: str | None, vllm_flags: str | None) -> "Result":
    from featopt.engines.connect import with_vllm_flags

    if vllm_flags is not None and reader is None:
        reader = featopt.load(run).reader
    (source,) = with_vllm_flags(vllm_flags, reader)
    return featopt.load(run, reader=source)
