"""The workbench's side in the kernel: it stores answers, and does model work in the background."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib import resources
from typing import Any

import anywidget
import pandas as pd
import traitlets

from featopt.editing.base import Editor
from featopt.editing.edit_features import refit
from featopt.errors import FeatoptError
from featopt.fitted.state import State
from featopt.report.page import colours
from featopt.runtime import context, progress
from featopt.runtime.budget import Budget, Meter, Stop
from featopt.runtime.cost import Cost
from featopt.runtime.displays import Frame
from featopt.store.answer_log import AnswerLog
from featopt.workbench.desk import Desk

_FILES = resources.files(__package__)


class Workbench(anywidget.AnyWidget):
    """What `Result.explore` shows. Take the outcome from `result`."""

    _esm = (_FILES / "workbench.js").read_text("utf-8")
    _css = colours() + (_FILES / "workbench.css").read_text("utf-8")

    _rows = traitlets.Dict().tag(sync=True)
    _features = traitlets.Dict().tag(sync=True)
    _answers = traitlets.Dict().tag(sync=True)  # only those that are on disk
    _checks = traitlets.Dict().tag(sync=True)
    _status = traitlets.Dict().tag(sync=True)

    def __init__(
        self,
        state: State,
        as_result: Callable[[State], Any],
        answers: str | os.PathLike[str] | None,
        scoring: str | Callable[..., float] | None,
    ) -> None:
        self._answer_log, self._as_result, self._scoring = AnswerLog(answers), as_result, scoring
        self._desks = [Desk(state, self._answer_log)]
        self._worker, self._meters = ThreadPoolExecutor(1), list[Meter]()
        super().__init__(_rows=self._desks[0].rows())
        self._show()
        self.on_msg(lambda _, message, __: self._handle(**message))

    @property
    def result(self) -> Any:
        """The `featopt.Result` with your edits so far, and with your answers as its reviews."""
        return self._as_result(self._desks[-1].reviewed())

    @property
    def answers(self) -> pd.DataFrame:
        """Every answer about today's features, also those outside the sample."""
        return self._desks[-1].sheet()

    def __repr__(self) -> str:
        """A notebook's file keeps this, so it holds no text."""
        return "A featopt workbench. It shows in a running notebook."

    def _show(self) -> None:
        desk = self._desks[-1]
        with self.hold_sync():
            self._features = desk.features() | {"can_undo": len(self._desks) > 1}
            self._answers, self._checks = desk.answers(), desk.checks()

    def _handle(self, do: str, **given: Any) -> None:
        try:
            if do == "answer":
                self._answer(given["answers"])
            elif do == "evidence":
                self._find_evidence(given["feature"], given["rows"])
            elif do == "edit":
                self._edit(given.get("drop", ()), given.get("add", ()), given.get("reword", {}))
            elif do == "undo" and self._desks[1:]:
                self._desks.pop()
                self._show()
            elif do == "stop":
                self._stop()
        except (FeatoptError, OSError) as error:
            self._status = {"problem": str(error)}

    def _answer(self, given: dict[str, str]) -> None:
        self._answer_log.add(given)
        with self.hold_sync():
            self._answers = self._answers | given
            self._checks = self._checks | self._desks[-1].checks(
                {x.partition(":")[0] for x in given}
            )

    def _find_evidence(self, name: str, rows: list[int]) -> None:
        desk, statements = (
            self._desks[-1],
            {x["name"]: x["statement"] for x in self._features["list"]},
        )

        def work() -> None:
            self.send(
                {
                    "statement": statements.get(name),
                    "rows": rows,
                    "evidence": desk.evidence(name, rows),
                }
            )

        self._start(work, Meter(Budget(), Cost()), is_edit=False)

    def _edit(self, drop: Any, add: Any, reword: dict[str, str]) -> None:
        self._stop()
        editor = Editor(self._desks[-1].state, self._scoring)

        def work() -> None:
            self._desks.append(Desk(refit(editor, drop, add, reword), self._answer_log))
            self._show()

        self._status = {"words": "Starting", "is_edit": True}
        self._start(work, editor.meter, is_edit=True)

    def _start(self, work: Callable[[], None], meter: Meter, is_edit: bool) -> None:
        def run() -> None:
            status: dict[str, Any] = {}
            try:
                with progress.display(on=_Status(self, is_edit)), context.using(meter=meter):
                    meter.check_time()
                    work()
            except Stop:
                status = {"problem": "Stopped. Nothing has changed."} if is_edit else {}
            except Exception as error:  # no cell would show it
                status = {"problem": str(error) or repr(error)}
            self._meters.remove(meter)
            if is_edit or (not self._status.get("is_edit") and (status or "words" in self._status)):
                self._status = status

        self._meters.append(meter)
        self._worker.submit(run)

    def _stop(self) -> None:
        for meter in list(self._meters):
            meter.is_interrupted = True


class _Status:
    def __init__(self, workbench: Workbench, is_edit: bool) -> None:
        self._workbench, self._is_edit = workbench, is_edit

    def draw(self, frame: Frame) -> None:
        if self._is_edit or not self._workbench._status.get("is_edit"):
            own = {"words": frame.status, "share": frame.share_done, "is_edit": self._is_edit}
            self._workbench._status = own

    def clear(self) -> None:
        """The end of the work does that."""
