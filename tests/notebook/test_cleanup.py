"""Nothing of the extension's is left behind."""

import random
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import gradwidget.notebook

PACKAGE = str(Path(gradwidget.notebook.__file__).parent)


def shell_state(shell):
    return (
        {kind: set(table) for kind, table in shell.magics_manager.magics.items()},
        set(shell.magics_manager.registry),
        list(shell.input_transformers_post),
        {event: list(callbacks) for event, callbacks in shell.events.callbacks.items()},
        len(shell.configurables),
    )


def process_state():
    return (
        sys.displayhook,
        signal.getsignal(signal.SIGINT),
        dict(vars(torch.Tensor)),
        torch.autograd.backward,
        torch.no_grad.__enter__,
        len(torch.overrides._get_current_function_mode_stack()),
    )


def test_unloading_undoes_loading_and_reloading(bare_shell):
    bare_shell.run_cell("%load_ext gradwidget\n%unload_ext gradwidget")  # IPython loads some magics lazily
    before = shell_state(bare_shell), process_state()
    bare_shell.run_cell("%load_ext gradwidget\n%reload_ext gradwidget\n%reload_ext gradwidget")
    assert process_state() == before[1]
    assert len(bare_shell.input_transformers_post) == len(before[0][2]) + 1
    assert bare_shell.run_cell("%%gradcheck\n%unload_ext gradwidget").success
    assert (shell_state(bare_shell), process_state()) == before
    assert bare_shell.find_cell_magic("gradcheck") is None


def test_loading_does_not_import_torch(tmp_path):
    """Settings such as OMP_NUM_THREADS work only before torch is imported."""
    code = "%load_ext gradwidget\nimport sys; print('torch' in sys.modules)"
    command = [sys.executable, "-m", "IPython", f"--ipython-dir={tmp_path}", "-c", code]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.endswith("False\n")


def run_interrupted(run, cell, at):
    """Sends SIGINT at the `at`-th line run in the package. Returns whether it arrived, and the line count."""
    lines = 0

    def trace(frame, event, argument):
        nonlocal lines
        if not frame.f_code.co_filename.startswith(PACKAGE):
            return None
        # What follows the cell is the last resort for an interrupt that came before it.
        if frame.f_code.co_name == "_after_cell":
            sys.settrace(None)
        elif event == "line" and (lines := lines + 1) == at:
            signal.raise_signal(signal.SIGINT)
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        run(cell).raise_error()
    except KeyboardInterrupt:
        return True, lines
    except ZeroDivisionError:
        pass
    finally:
        sys.settrace(previous)
    return False, lines


@pytest.mark.usefixtures("interruptible")
@pytest.mark.parametrize("ending", ["", "x.sum()", "1 / 0", "step()"])
def test_an_interrupt_on_any_line_of_the_magic_leaves_nothing_behind(shell, monkeypatch, ending):
    monkeypatch.setattr(shell, "showtraceback", lambda *args, **kwargs: None)  # slow, and not under test
    cell = f"%%gradcheck --iterations 2\nstep()\n{ending}"
    shell.run_cell(cell)
    before = process_state()
    _, lines = run_interrupted(shell.run_cell, cell, at=0)
    assert lines > 100
    interrupted = 0
    for at in random.Random(0).sample(range(1, lines), min(lines - 1, 250)):
        arrived, _ = run_interrupted(shell.run_cell, cell, at)
        assert process_state() == before, at
        interrupted += arrived
    assert interrupted > 100
