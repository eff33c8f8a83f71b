"""The settings that `watch()`, the magic and the command line share, and what a host tells the recorder."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from gradwidget.findings import CODES

TRACE_LEVELS = ("auto", "all")


@dataclass(frozen=True)
class Options:
    iterations: int | None = None
    trace: str = "auto"
    ignore: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.iterations is not None and (type(self.iterations) is not int or self.iterations < 1):
            raise ValueError(f"iterations must be a whole number from 1 up, not {self.iterations!r}")
        if self.trace not in TRACE_LEVELS:
            raise ValueError(f"trace must be 'auto' or 'all', not {self.trace!r}")
        for code in self.ignore:
            if code not in CODES:
                raise ValueError(f"cannot ignore unknown code {code!r}; the codes are {', '.join(CODES)}")

    @staticmethod
    def add_flags(parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--iterations", type=int, metavar="N", help="stop cleanly after N iterations")
        parser.add_argument(
            "--trace", choices=TRACE_LEVELS, default="auto", help="trace a sample of the iterations, or all"
        )
        parser.add_argument(
            "--ignore", nargs="+", action="extend", default=[], metavar="CODE", help="silence these findings"
        )

    @classmethod
    def from_flags(cls, flags: argparse.Namespace) -> Options:
        return cls(flags.iterations, flags.trace, tuple(flags.ignore))


@dataclass(frozen=True)
class Source:
    """A cell or a file of the user's, as Python whose line numbers match the editor's."""

    label: str
    text: str
    cell_id: str | None = None


@dataclass(frozen=True)
class Host:
    """What a notebook knows and a script does not."""

    namespace: Mapping[str, Any] | None = None
    history: tuple[Source, ...] = ()
    """The cells that ran before this one, oldest first."""
    find_cell: Callable[[str], Source | None] = lambda filename: None
    """The cell behind a code object's file name."""


class StopRun(BaseException):
    """Unwinds the user's code at the iteration limit. Not an Exception, so that their handlers let it pass."""
