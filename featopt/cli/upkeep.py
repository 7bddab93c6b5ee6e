"""The commands that look after a machine and a memory."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import featopt
from featopt.cli.shared import (
    VLLMFlags,
    examples,
    option,
)
from featopt.errors import FeatoptError, InputError
from featopt.runtime.terminal import printable

commands = typer.Typer()


@commands.command(epilog=examples("featopt memory tasks/ --clear"))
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


@commands.command(epilog=examples("featopt doctor", "featopt doctor --lm http://host:8000/v1"))
def doctor(
    lm: Annotated[str | None, option("Also check this model, named as for `fit`.")] = None,
    vllm_flags: VLLMFlags = None,
) -> None:
    """Check this machine, and a model: schemas, logprobs, thinking, prefix caching and speed."""
    from featopt.doctor import examine
    from featopt.engines.connect import with_vllm_flags

    failed = []
    for subject, finding in examine(*with_vllm_flags(vllm_flags, lm)):
        print(f"{finding.verdict:8}{subject}: {printable(finding.words)}", flush=True)
        failed += [subject] * (finding.verdict == "FAILED")
    if failed:
        raise FeatoptError(f"Checks that failed: {', '.join(failed)}.")
    if lm is None:
        print("To check a model too, name it with --lm.", file=sys.stderr)
