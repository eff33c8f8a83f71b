"""Names made to fit inside a figure."""

from __future__ import annotations

import html

from gradwidget.render import wording

Path = tuple[str, ...]
"""A dotted name, split at its dots."""


def shared_path(*paths: Path) -> Path:
    first, last = min(paths), max(paths)
    depth = 0
    while depth < len(first) and first[depth] == last[depth]:
        depth += 1
    return first[:depth]


def plotly_text(text: str) -> str:
    """Plotly reads tags and links in its labels, and hands what stands between dollar signs to MathJax."""
    return html.escape(wording.printable(text), quote=False).replace("$", "&#36;")


def tail(name: str, length: int) -> str:
    """The end of a dotted name, cut at a dot where possible."""
    if len(name) <= length:
        return name
    end = name[-length:]
    return "…" + (end.partition(".")[2] or end[1:])
