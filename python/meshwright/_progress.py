"""A progress bar for terminals and notebooks. Work that ends within a second shows none."""

import html
import os
import sys
import time
from collections.abc import Callable
from typing import Any

Progress = bool | Callable[[str, int, int], object]
"""True draws a bar where someone is watching. A function gets the status, the work done and the work in all."""

_QUIET_SECONDS = 1.0
_WIDTH = 24
_USUAL_COLUMNS = 80


def _notebook() -> Any:
    """IPython's display module, if this is a notebook's kernel."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return sys.modules.get("IPython.display") if hasattr(shell, "kernel") else None


class Bar:
    """Called with each status; `close` removes it."""

    def __init__(self) -> None:
        self._start = time.monotonic()
        self._handle: Any = None
        self._drawn = False

    def __call__(self, status: str, done: int, total: int) -> None:
        if time.monotonic() - self._start < _QUIET_SECONDS:
            return
        if display := _notebook():
            amount = f' value="{done}" max="{total}"' if total else ""
            bar = display.HTML(f"<progress{amount}></progress> {html.escape(status)}")
            if self._handle is None:
                self._handle = display.display(bar, display_id=True)
            else:
                self._handle.update(bar)
        elif sys.stderr is not None and sys.stderr.isatty():
            filled = _WIDTH * done // total if total else 0
            bar = f"[{'#' * filled:{_WIDTH}}] " if total else ""
            text = "".join(letter if letter.isprintable() else " " for letter in status)
            # A line that wraps cannot be drawn over.
            columns = os.get_terminal_size(sys.stderr.fileno()).columns or _USUAL_COLUMNS
            print(f"\r\033[K{(bar + text)[: columns - 1]}", end="", file=sys.stderr, flush=True)
            self._drawn = True

    def close(self) -> None:
        if self._handle is not None:
            self._handle.update(_notebook().HTML(""))
        if self._drawn:
            print("\r\033[K", end="", file=sys.stderr, flush=True)
