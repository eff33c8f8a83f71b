"""The IPython extension: `%%gradcheck` and `%gradcheck`."""

from __future__ import annotations

from IPython.core.interactiveshell import InteractiveShell

from gradwidget.notebook.magics import GradcheckMagics


def load_ipython_extension(shell: InteractiveShell) -> None:
    unload_ipython_extension(shell)
    GradcheckMagics(shell).install()


def unload_ipython_extension(shell: InteractiveShell) -> None:
    if magics := shell.magics_manager.registry.get(GradcheckMagics.__name__):
        magics.uninstall()
