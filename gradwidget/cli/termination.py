"""Saves the report on SIGTERM, and then lets the signal end the process as it would have."""

from __future__ import annotations

import _thread
import contextlib
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from types import FrameType

_GRACE_SECONDS = 2


class Termination:
    def __init__(self, save: Callable[[], None]) -> None:
        self._save = save
        self._claim = threading.Lock()
        self._postponed = False

    def install(self) -> None:
        if os.name != "posix" or signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL:
            return
        signal.signal(signal.SIGTERM, self._handle)
        reader, writer = os.pipe()
        os.set_blocking(writer, False)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        _thread.start_new_thread(self._stand_by, (reader,))
        os.register_at_fork(after_in_child=self._uninstall)

    def _uninstall(self) -> None:
        signal.set_wakeup_fd(-1)
        if self._is_installed():
            signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def _is_installed(self) -> bool:
        return signal.getsignal(signal.SIGTERM) == self._handle

    def save_now(self, save: Callable[[], None]) -> None:
        """The script has ended. A launcher signals the other ranks when one fails; that must wait."""
        with self._claim:
            save()
            self._save = lambda: None
        if self._postponed:
            die_of(signal.SIGTERM)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if not self._claim.acquire(blocking=False):
            self._postponed = True
            return
        try:
            self._save()
        finally:
            die_of(signal.SIGTERM)

    def _stand_by(self, reader: int) -> None:
        """Python runs no handler while the main thread waits in native code, such as a stuck collective."""
        while received := os.read(reader, 1):
            if received[0] == signal.SIGTERM and self._is_installed():
                time.sleep(_GRACE_SECONDS)
                if self._claim.acquire(blocking=False):
                    try:
                        self._save()
                    finally:
                        os._exit(128 + signal.SIGTERM)


def die_of(number: signal.Signals) -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
