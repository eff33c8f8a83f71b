"""Assembles the page from the files in `assets`, and the frame that holds it inside a notebook."""

from __future__ import annotations

import json
import re
from functools import cache
from importlib import resources
from string import Template

from gradwidget.render import palette
from gradwidget.render.packing import pack

ROOT_CLASS = "gradwidget-panel"
PLAIN_CLASS = "gradwidget-plain"

# In the order that they run. The page has no module loader, so they share one scope.
_MODULES = (
    "dom",
    "host",
    "memory",
    "feeds",
    "plots",
    "selection",
    "verdict",
    "table",
    "graph",
    "norms",
    "main",
)
_NOT_CODE = re.compile(r"^import [^;]*;\n|^export |/\*\*.*?\*/\n?|^ *//[^\n]*\n", re.MULTILINE | re.DOTALL)


def document(*, verdict: str = "", feeds: str = "") -> str:
    """The page. Without `feeds` of its own, it watches for them beside its frame."""
    return Template(_asset("page.html")).substitute(
        style=_style(), verdict=verdict, feeds=feeds, boot=_code("boot"), script=_packed_script()
    )


def frame(page: str, panel_id: str = "") -> str:
    """A frame of no height. The page opens it once it has proved that it can run on this host.

    Under `panel_id`, the page keeps the user's place for when the frame is reloaded.
    """
    quoted = page.replace("&", "&amp;").replace('"', "&quot;").replace("<", "&lt;").replace(">", "&gt;")
    style = "display:block;width:100%;height:0;border:0;visibility:hidden"
    attributes = f'class="gradwidget-frame" title="gradwidget report" data-panel="{panel_id}" style="{style}"'
    return f'<iframe {attributes} srcdoc="{quoted}"></iframe>'


@cache
def _asset(name: str) -> str:
    return (resources.files(__package__) / "assets" / name).read_text(encoding="utf-8")


def _code(module: str) -> str:
    return _NOT_CODE.sub("", _asset(f"{module}.js"))


@cache
def _style() -> str:
    return palette.css_variables() + re.sub(r"/\*.*?\*/|\n *", "", _asset("page.css"), flags=re.DOTALL)


@cache
def _packed_script() -> str:
    colours = f"window.gradwidgetDarkColours = {json.dumps(palette.DARK)};"
    return pack("\n".join(["'use strict';", colours, *map(_code, _MODULES)]).encode())
