"""Where progress is drawn: a notebook, a terminal or a log."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from rich.console import Console
from rich.live import Live
from rich.text import Text

from featopt.runtime.terminal import printable

_BAR_WIDTH = 20
_SECONDS_BETWEEN_LOG_LINES = 60
_MIN_SHARE_TO_FORECAST = 0.1


@dataclass(frozen=True)
class Frame:
    doing: str
    share_done: float  # of an estimate, so it may pass 1
    seconds: float
    best: Sequence[str]
    seconds_before: float  # spent on earlier steps, which say nothing of this one's pace

    @property
    def status(self) -> str:
        share, clock = self.share_done, f"{duration(self.seconds)} spent"
        if _MIN_SHARE_TO_FORECAST <= share < 1:
            left = (self.seconds - self.seconds_before) * (1 - share) / share
            clock += f", about {duration(left)} left"
        return f"{clock}. {printable(self.doing)}"

    @property
    def best_lines(self) -> list[str]:
        lines = [f"  {printable(line)}" for line in self.best]
        return ["Best so far:", *lines] if lines else []

    def __repr__(self) -> str:
        filled = min(round(self.share_done * _BAR_WIDTH), _BAR_WIDTH - 1)
        return "\n".join([f"[{'#' * filled:.<{_BAR_WIDTH}}] {self.status}", *self.best_lines])


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


class Display(Protocol):
    def draw(self, frame: Frame) -> None: ...

    def clear(self) -> None: ...


def choose_display() -> Display:
    if (ipython := sys.modules.get("IPython")) and hasattr(ipython.get_ipython(), "kernel"):
        return _Notebook(ipython.display.DisplayHandle())
    return _Terminal() if sys.stderr.isatty() else _Log()


class _Notebook:
    """One output that is replaced in place. It needs no widgets."""

    def __init__(self, handle: Any) -> None:
        self._handle, self._is_drawn = handle, False

    def draw(self, frame: Frame) -> None:
        show = self._handle.update if self._is_drawn else self._handle.display
        show({"text/plain": repr(frame)}, raw=True)
        self._is_drawn = True

    def clear(self) -> None:
        if self._is_drawn:
            self._handle.update({"text/plain": ""}, raw=True)


class _Terminal:
    def __init__(self) -> None:
        self._live: Live | None = None

    def draw(self, frame: Frame) -> None:
        if self._live is None:
            console = Console(stderr=True)
            self._live = Live(
                console=console, transient=True, auto_refresh=False, redirect_stdout=False
            )
            self._live.start()
        self._live.update(Text(repr(frame), no_wrap=True, overflow="ellipsis"), refresh=True)

    def clear(self) -> None:
        if self._live:
            self._live.stop()
        self._live = None


class _Log:
    """Plain lines, and few of them."""

    def __init__(self) -> None:
        self._seconds = 0.0
        self._best: Sequence[str] = ()

    def draw(self, frame: Frame) -> None:
        has_first_features = frame.best and not self._best
        if has_first_features or frame.seconds - self._seconds >= _SECONDS_BETWEEN_LOG_LINES:
            news = frame.best_lines if set(frame.best) != set(self._best) else []
            print("\n".join([frame.status, *news]), file=sys.stderr)
            self._seconds, self._best = frame.seconds, frame.best

    def clear(self) -> None:
        """A log keeps its lines."""
