"""Showing what a long run is doing, and how long it may still take."""

import math
import shutil
import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

_Item = TypeVar("_Item")
_LOG_SECONDS = 20


class Progress:
    """One line on standard error, which a terminal rewrites and a log repeats now and then.

    A search cannot know its length, so the time is for the most work that may be left.
    """

    def __init__(self, shows: bool | None) -> None:
        self._is_terminal = sys.stderr.isatty()
        self._shows = self._is_terminal if shows is None else shows
        self._doing, self._done, self._left = "", 0.0, 0.0
        self._started = self._shown = time.monotonic()

    def __enter__(self) -> "Progress":
        self._left = 0
        return self

    def __exit__(self, *_: object) -> None:
        if self._shows and self._is_terminal:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)

    def start(self, doing: str, work_left: float = 0) -> None:
        """`work_left` covers this step and the later ones, in the units of `advance`."""
        if self._left <= 0:  # This is new work, with a rate of its own.
            self._done, self._started = 0, time.monotonic()
        self._doing, self._left = doing, work_left
        self._show()

    def advance(self, work: float = 1) -> None:
        self._done, self._left = self._done + work, self._left - work
        is_first = self._done == work
        if self._is_terminal or is_first or time.monotonic() > self._shown + _LOG_SECONDS:
            self._show()

    def over(self, items: Iterable[_Item]) -> Iterator[_Item]:
        for item in items:
            yield item
            self.advance()

    def _show(self) -> None:
        line, self._shown = self._doing, time.monotonic()
        if self._done and self._left > 0:
            seconds = math.ceil((self._shown - self._started) / self._done * self._left)
            line = f"{line}; up to {seconds // 60}:{seconds % 60:02} left"
        if self._shows and self._is_terminal:
            fitting = line[: shutil.get_terminal_size().columns - 1]
            print(f"\r{fitting}\x1b[K", end="", file=sys.stderr, flush=True)
        elif self._shows:
            print(line, file=sys.stderr, flush=True)
