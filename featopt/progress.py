"""Progress on stderr: one bar at a time, and short notes above it."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tqdm import tqdm

_BAR_FORMAT = "{desc}: {n_fmt}/{total_fmt} |{bar:20}| {elapsed} spent, {remaining} left{postfix}"
_open_bar: ContextVar[tqdm | None] = ContextVar("featopt_bar", default=None)


def say(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


def show_activity(activity: str) -> None:
    """Name the step in progress beside the open bar, if there is one."""
    if (bar := _open_bar.get()) is not None:
        bar.set_postfix_str(activity)


@contextmanager
def counter(title: str, total: int) -> Iterator[Callable[..., None]]:
    """Yield a function to call after each of `total` steps, or with a number of steps.

    Inside another counter it shows as that bar's activity, since notebooks garble stacked bars.
    """
    if (outer := _open_bar.get()) is not None:
        done = 0

        def advance_within(steps: int = 1) -> None:
            nonlocal done
            done += steps
            outer.set_postfix_str(f"{title.lower()} {done}/{total}", refresh=False)
            outer.update(0)

        yield advance_within
        return

    # Steps finish in batches, so only the overall average gives a steady estimate.
    with tqdm(
        total=total, desc=title, bar_format=_BAR_FORMAT, smoothing=0, miniters=0, mininterval=1
    ) as bar:
        token = _open_bar.set(bar)
        try:
            yield bar.update
            bar.set_postfix_str("", refresh=False)
        finally:
            _open_bar.reset(token)
