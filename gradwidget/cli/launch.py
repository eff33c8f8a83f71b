"""Runs a script or a module as `python` would, with the recorder around it."""

from __future__ import annotations

import atexit
import builtins
import importlib.machinery
import importlib.util
import os
import runpy
import signal
import sys
import threading
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType, TracebackType

from gradwidget.cli.deferred import DeferredWatch
from gradwidget.cli.termination import Termination, die_of
from gradwidget.options import Options, StopRun
from gradwidget.report import Report


@dataclass(frozen=True)
class Program:
    name: str
    arguments: list[str]
    is_module: bool

    @classmethod
    def find(cls, words: list[str]) -> Program:
        """`words` are what would follow `python`."""
        is_module = words[:1] == ["-m"]
        words = words[is_module:]
        if not words:
            raise ValueError("give a script to run, or -m and a module")
        program = cls(words[0], words[1:], is_module)
        if not is_module and not os.path.exists(program.name):
            raise FileNotFoundError(f"cannot run {program.name}: there is no such file")
        if not is_module and not os.access(program.name, os.R_OK):
            raise PermissionError(f"cannot run {program.name}: it is not readable")
        return program

    def execute(self) -> None:
        main = sys.modules["__main__"] = ModuleType("__main__")
        vars(main).update(__builtins__=builtins, __annotations__={})
        sys.argv = ["-m" if self.is_module else self.name, *self.arguments]
        path = os.path.abspath(self.name)
        is_bundle = not self.is_module and (os.path.isdir(path) or zipfile.is_zipfile(path))
        folder = (
            os.getcwd() if self.is_module else path if is_bundle else os.path.dirname(os.path.realpath(path))
        )
        if not getattr(sys.flags, "safe_path", False):
            sys.path[0] = folder
        elif is_bundle:
            sys.path.insert(0, folder)
        if self.is_module or is_bundle:
            # What `python -m` itself calls. The public functions would put `__main__` back at the end,
            # which breaks pickling in the script's exit handlers.
            runpy._run_module_as_main(self.name if self.is_module else "__main__", self.is_module)  # type: ignore[attr-defined]
            return
        loader = importlib.machinery.SourceFileLoader("__main__", path)
        vars(main).update(__file__=path, __cached__=None, __loader__=loader)
        exec(compile(loader.get_data(path), path, "exec", dont_inherit=True), vars(main))


def run(program: Program, options: Options, deliver: Callable[[Report], None]) -> tuple[int, Report]:
    """The script's exit status, and its report, which is also handed to `deliver` however the script ends."""
    watch = DeferredWatch(options)
    process, status = os.getpid(), 0

    def on_terminate() -> None:
        watch.finish(KeyboardInterrupt())
        deliver(watch.report)

    def on_end() -> None:
        nonlocal status
        watch.finish(error)
        status = _exit_status(error)
        deliver(watch.report)

    termination = Termination(on_terminate)
    termination.install()
    error = _execute(program, watch)
    if os.getpid() != process:  # a child that the script forked has run to the end
        raise error or SystemExit(0)
    termination.save_now(on_end)
    if isinstance(error, KeyboardInterrupt) and os.name == "posix":
        atexit._run_exitfuncs()
        die_of(signal.SIGINT)  # as Python does, so that a shell loop stops too
    return status, watch.report


def _execute(program: Program, watch: DeferredWatch) -> BaseException | None:
    try:
        watch.start()
        program.execute()
        # Python waits for these too, and one of them may be doing the training.
        for thread in threading.enumerate():
            if not thread.daemon and thread is not threading.current_thread() and not _is_pool_worker(thread):
                thread.join()
    except BaseException as error:
        return error
    return None


def _is_pool_worker(thread: threading.Thread) -> bool:
    """Executors' threads end only once the interpreter tells them to."""
    owner = getattr(getattr(thread, "_target", None), "__module__", None) or type(thread).__module__
    return str(owner).startswith("concurrent.futures")


def _exit_status(error: BaseException | None) -> int:
    if error is None or isinstance(error, StopRun):
        return 0
    if isinstance(error, SystemExit):
        if error.code is None or isinstance(error.code, int):
            return error.code or 0
        print(error.code, file=sys.stderr)
        return 1
    error.__traceback__ = _below_launcher(error.__traceback__)
    sys.excepthook(type(error), error, error.__traceback__)
    return 130 if isinstance(error, KeyboardInterrupt) else 1


def _below_launcher(traceback: TracebackType | None) -> TracebackType | None:
    while traceback is not None and traceback.tb_frame.f_globals is globals():
        traceback = traceback.tb_next
    return traceback
