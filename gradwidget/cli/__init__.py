"""The `gradwidget` command: check a script, or show saved reports."""

from gradwidget.cli.commands import main

__all__ = ["main"]
