import subprocess
import sys

from tests.notebook.kernel import isolated_environment
from tests.notebook.samples import CUT, SETUP


def test_terminal_ipython_prints_the_verdict(tmp_path):
    cells = [SETUP, "%load_ext gradwidget", "%%gradcheck\n" + CUT]
    code = f"for cell in {cells!r}: get_ipython().run_cell(cell, store_history=True)"
    command = [sys.executable, "-m", "IPython", "--colors=nocolor", "-c", code]
    shown = subprocess.run(command, env=isolated_environment(tmp_path), capture_output=True, text=True).stdout
    assert "error[graph-cut]" in shown and CUT.splitlines()[0] in shown.partition("error[graph-cut]")[2]
