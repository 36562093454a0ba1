"""A progress bar for long runs, on a terminal or in a notebook, and never in a pipe."""

import time
from contextvars import ContextVar
from typing import Any

QUIET_SECONDS = 2.0

_current: ContextVar["Progress | None"] = ContextVar("progress", default=None)


class Progress:
    """The share of one run that is done. Short runs never load the bar."""

    def __init__(self) -> None:
        self._done = self._step = self._step_left = 0.0
        self._started = time.monotonic()
        self._bar: Any = None

    def begin_step(self, share: float) -> None:
        """Finish the step before, and start one that is this share of the run."""
        self.advance(1.0)
        self._step = self._step_left = share

    def advance(self, share_of_step: float) -> None:
        gained = min(share_of_step * self._step, self._step_left)
        self._step_left -= gained
        self._done = min(self._done + gained, 1.0)
        if self._bar is not None:
            self._bar.update(self._done - self._bar.n)
        elif time.monotonic() - self._started >= QUIET_SECONDS:
            from tqdm.auto import tqdm

            layout = "Selecting genes {percentage:3.0f}%|{bar}| {remaining} left"
            # `disable=None` hides the bar where the output is no terminal.
            self._bar = tqdm(
                total=1.0, initial=self._done, bar_format=layout, leave=False, disable=None
            )

    def __enter__(self) -> "Progress":
        self._token = _current.set(self)
        return self

    def __exit__(self, *exception: Any) -> None:
        _current.reset(self._token)
        if self._bar is not None:
            self._bar.close()


def advance(share_of_step: float) -> None:
    """Report to this thread's run. On a Dask worker there is none."""
    if (progress := _current.get()) is not None:
        progress.advance(share_of_step)
