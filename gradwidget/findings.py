"""What gradwidget tells the user: a finding, and the places in their code that it points at."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Severity = Literal["error", "warning", "info"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "info")

CODES = (
    "graph-cut",
    "grad-disabled",
    "frozen",
    "unused-parameter",
    "non-leaf",
    "not-optimized",
    "no-update",
    "stale-gradient",
    "zero-gradient",
    "nonfinite-gradient",
    "vanishing-gradient",
    "exploding-gradient",
    "inplace-modified",
    "graph-reused",
    "batch-mixing",
)


@dataclass(frozen=True)
class Location:
    file: str
    """A path, or a cell's label such as `Cell In[4]`."""
    line: int
    source: str
    """The line's text, without its indentation."""
    columns: tuple[int, int] | None = None
    """The expression at fault, as a slice of `source`."""
    cell_id: str | None = None
    """The notebook front end's id for the cell, where it sent one."""


@dataclass(frozen=True)
class Note:
    """A supporting sentence. With a location, it reads on into it: `Seen at` + line."""

    text: str
    location: Location | None = None


@dataclass(frozen=True)
class Finding:
    """One cause. In every text, names and code stand between backticks."""

    code: str
    severity: Severity
    message: str
    fix: str
    location: Location | None = None
    parameters: tuple[str, ...] = ()
    label: str = ""
    """What the expression at `location` does; shown beside its underline."""
    notes: tuple[Note, ...] = ()
    iteration: int | None = None
    """Where it was first seen, counted from 1."""
    nodes: tuple[int, ...] = ()
    """The graph nodes at fault."""
    ranks: tuple[int, ...] = ()
    """The processes that saw it, in a distributed run."""
