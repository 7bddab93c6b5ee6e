"""Finds what would fail a cell, or mix unlike cells, before any model time is spent."""

import dspy

from featopt.bench.baselines import Baseline, Encoder
from featopt.bench.cell import CellRun
from featopt.bench.mipro import MIPRO
from featopt.bench.peers import Peer
from featopt.bench.record import load_cell
from featopt.engines.connect import connect
from featopt.errors import FeatoptError, InputError
from featopt.fitted.hybrid import open_encoder
from featopt.pipeline.job import prepare
from featopt.search.base import Method


def is_done(run: CellRun) -> bool:
    if (record := load_cell(run.folder)) is None or record.outcome is None:
        return False
    if changed := [name for name, now in run.setup.items() if record.setup.get(name) != now]:
        raise InputError(
            f"{run.folder} holds a cell that ran with other {', '.join(changed)}. Name another "
            "folder, give the changed entry a new name, or delete its cells."
        )
    return True


def check_can_run(run: CellRun, lm: dspy.BaseLM | None, done: list[CellRun]) -> None:
    contender = run.contender
    try:
        _check_same_models(run, run.model_names(lm), done)
        if isinstance(contender, Peer):
            contender.check_can_run(lm)
        if isinstance(contender, MIPRO) and run.task.train.target.is_ordered:
            raise InputError(f"It needs classes, and {run.cell.data} has a score.")
        if isinstance(contender, Encoder):
            open_encoder(contender.model)
        if not isinstance(contender, Baseline):
            prepare(*run.call(lm)).models.close()
        if isinstance(contender, Method):
            if contender.encoder:
                open_encoder(contender.encoder_model)
            if run.grid.judge:
                connect(run.grid.judge)
    except FeatoptError as error:
        raise type(error)(f"methods.{run.cell.method}: {error}") from None


def _check_same_models(run: CellRun, names: dict[str, str], done: list[CellRun]) -> None:
    for other in (each for each in done if each.cell.model == run.cell.model):
        record = load_cell(other.folder)
        for role, before in record.model_names.items() if record else ():
            is_shared = role != "reader" or other.cell.method == run.cell.method
            if is_shared and names.get(role, before) != before:
                raise InputError(
                    f"Its {role} is {names[role]}, but that of {other.cell.name} was {before}. "
                    "Give the entry a new name, or name another folder."
                )
