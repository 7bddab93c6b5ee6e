"""One display of progress at a time, however deeply the steps that report to it are nested."""

import math
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from featopt.runtime import context
from featopt.runtime.displays import Display, Frame, choose_display
from featopt.runtime.terminal import printable

SEARCHING = "Searching"

_REDRAW_SECONDS = 1


@dataclass(eq=False)
class Step:
    title: str
    total: int
    done: int = 0
    started: float = field(default_factory=time.monotonic)
    likely_end: float = math.inf  # where the later steps will probably have nothing to do

    def advance(self, steps: int = 1) -> None:
        self.done += steps


ShareDone = Callable[[Step | None], float]  # from the outermost step


class _Progress:
    """A thread redraws it, so that the clock moves during a slow request. Work that ends within
    the first second shows nothing."""

    def __init__(self, share_done: ShareDone | None, on: Display | None) -> None:
        self.steps: list[Step] = []
        self.activity = ""
        self.waiting = "", 0.0  # and when that was last said
        self.best: Sequence[str] = ()
        self.display = on
        self.drawing = threading.Lock()
        self.ended = threading.Event()
        self._share_done, self._started = share_done, time.monotonic()

    def keep_drawing(self) -> None:
        while self.display and not self.ended.wait(_REDRAW_SECONDS):
            if self.drawing.acquire(blocking=False):
                try:
                    self.display.draw(self._frame())
                finally:
                    self.drawing.release()

    def _frame(self) -> Frame:
        steps = list(self.steps)
        doing = [f"{step.title} {step.done:,}/{step.total:,}" for step in steps]
        if self.activity and len(doing) < 2:
            doing.append(self.activity)
        if time.monotonic() - self.waiting[1] < _REDRAW_SECONDS:
            doing.append(self.waiting[0])
        share = steps[0].done / max(steps[0].total, 1) if steps else 0
        words = ", ".join(doing) or "working"
        return Frame(
            words[0].upper() + words[1:],
            self._share_done(next(iter(steps), None)) if self._share_done else share,
            time.monotonic() - self._started,
            self.best,
            steps[0].started - self._started if steps and not self._share_done else 0,
        )


@contextmanager
def display(
    share_done: ShareDone | None = None, verbose: bool = True, on: Display | None = None
) -> Iterator[None]:
    """The bar follows `share_done`, or else the outermost step. Within another display, this does
    nothing."""
    if context.current().progress:
        yield
        return
    # The variable is how most people already turn progress bars off.
    is_wanted = verbose and not os.environ.get("TQDM_DISABLE")
    shown = _Progress(share_done, on or (choose_display() if is_wanted else None))
    drawer = threading.Thread(target=shown.keep_drawing, daemon=True)
    drawer.start()
    try:
        with context.using(progress=shown):
            yield
    finally:
        shown.ended.set()
        drawer.join()
        if shown.display:
            shown.display.clear()


@contextmanager
def counter(title: str, total: int) -> Iterator[Callable[..., None]]:
    """Yield a function to call after each of `total` steps, or with a number of steps."""
    step = Step(title, total)
    with display():
        shown = context.current().progress
        shown.steps.append(step)
        try:
            yield step.advance
        finally:
            shown.steps.remove(step)
            shown.activity = ""


def expect_steps(count: float) -> None:
    """Of the innermost counter, from the one that is starting."""
    if (shown := context.current().progress) and shown.steps:
        shown.steps[-1].likely_end = shown.steps[-1].done + count


def show_activity(activity: str) -> None:
    if shown := context.current().progress:
        shown.activity = activity


def show_waiting(words: str) -> None:
    """Shown for as long as it is repeated."""
    if shown := context.current().progress:
        shown.waiting = words, time.monotonic()


def show_best(definitions: Sequence[str]) -> None:
    if shown := context.current().progress:
        shown.best = definitions


@contextmanager
def making_room() -> Iterator[None]:
    """Stand aside for another library's bar, such as that of a download."""
    if not (shown := context.current().progress) or not shown.display:
        yield
        return
    with shown.drawing:
        shown.display.clear()
        yield


def is_shown() -> bool:
    return not (shown := context.current().progress) or bool(shown.display)


def say(message: str) -> None:
    """A line that stays, above the display."""
    if is_shown():
        with making_room():
            print(printable(message), file=sys.stderr)
