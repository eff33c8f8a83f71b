"""Keeps an interrupt from cutting our cleanup short, and a fault of ours from reaching the user's run."""

from __future__ import annotations

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


@contextmanager
def interrupt_held() -> Iterator[None]:
    """Delays an interrupt until the block ends. A second one gets through, in case the block hangs."""
    previous = signal.getsignal(signal.SIGINT)
    if not callable(previous) or threading.current_thread() is not threading.main_thread():
        yield
        return
    held = False

    def hold(number: int, frame: FrameType | None) -> None:
        nonlocal held
        held = not held
        if not held:
            signal.signal(signal.SIGINT, previous)
            previous(number, frame)

    signal.signal(signal.SIGINT, hold)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
        if held:
            previous(signal.SIGINT, None)


def report_fault(task: str, error: Exception) -> None:
    if os.environ.get("GRADWIDGET_STRICT") == "1":
        raise error
    reason = f"{type(error).__name__}: {error}"
    print(f"gradwidget could not {task} ({reason}). Your code is not affected.", file=sys.stderr)
