"""The live panel, made of core ipywidgets only, so that every host can show it.

One `HTML` widget holds the page in a frame, and hidden ones feed it. The page watches them in the
browser, so it works while the kernel is busy. A plain form shows until the page hides it, and so
remains on a host that blocks the frame or the feeds.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import ClassVar

import ipywidgets

from gradwidget.render import parts, plotly_js, wording
from gradwidget.render.document import PLAIN_CLASS, ROOT_CLASS, document, frame
from gradwidget.render.graph.atlas import Atlas
from gradwidget.render.norms.figure import norms_part
from gradwidget.render.packing import feed, pack_json
from gradwidget.render.plain import plain_html
from gradwidget.result import Result

# While the cell runs, a part that is slow to make rests this many times as long as it took.
_REST_RATIO = 100
_SLOW_SECONDS = 0.02


class Panel:
    def __init__(self, result: Result | None = None) -> None:
        self._atlas = Atlas()
        self._rests_until: dict[str, float] = {}
        self._shown: Result | None = None
        self._library: ipywidgets.HTML | None = None
        self._closed = False
        self._status = _html().add_class(PLAIN_CLASS)
        self._plain = _html().add_class(PLAIN_CLASS)
        self._feeds = {name: _html(hidden=True) for name in ("verdict", "table", "graph", "norms")}
        self._own = (self._status, self._plain, _html(frame(document())), *self._feeds.values())
        self.widget = ipywidgets.VBox(self._own).add_class(ROOT_CLASS)
        if result is None:
            self.tick(0, 0.0)
        else:
            self.update(result)

    def tick(self, iterations: int, rate: float) -> None:
        self._show_status(wording.progress(iterations, rate))

    def update(self, result: Result) -> None:
        if self._closed or result is self._shown:
            return
        previous, self._shown = self._shown, result
        if result.ending != "running" or previous is None or _news(previous) != _news(result):
            self._rests_until.clear()
        self._show_status(wording.status(result))
        self._feeds["verdict"].value = parts.guarded_feed("verdict", lambda: parts.verdict_part(result))
        self._plain.value = plain_html(result, self._atlas)
        if self._library is None and (result.graph.nodes or result.norms.values.size):
            self._library = _Library.acquire()
            self.widget.children = (*self._own, self._library)
        self._refresh("table", lambda: parts.table_part(result))
        self._refresh("graph", lambda: self._atlas.part(result))
        self._refresh("norms", lambda: norms_part(result))

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        for widget in (self.widget, *self._own):
            _close(widget)
        if self._library is not None:
            _Library.release(self._library)
        self._shown, self._library, self._atlas = None, None, Atlas()

    def _show_status(self, status: str) -> None:
        if not self._closed:
            self._status.value = f"gradwidget · {status}{feed('status', pack_json(status))}"

    def _refresh(self, name: str, make: Callable[[], parts.Part]) -> None:
        start = time.monotonic()
        if start < self._rests_until.get(name, start):
            return
        self._feeds[name].value = parts.guarded_feed(name, make)
        spent = time.monotonic() - start
        if spent > _SLOW_SECONDS:
            self._rests_until[name] = start + spent * _REST_RATIO


class _Library:
    """One widget carries plotly.js for all open panels, so that it is sent, and saved by Colab, only once."""

    _users: ClassVar[dict[ipywidgets.HTML, int]] = {}

    @classmethod
    def acquire(cls) -> ipywidgets.HTML:
        # The user may have closed it, with `Widget.close_all`.
        widget = next((widget for widget in cls._users if widget.comm is not None), None)
        if widget is None:
            widget = _html(feed("plotly", plotly_js.packed()), hidden=True)
        cls._users[widget] = cls._users.get(widget, 0) + 1
        return widget

    @classmethod
    def release(cls, widget: ipywidgets.HTML) -> None:
        cls._users[widget] -= 1
        if not cls._users[widget]:
            del cls._users[widget]
            _close(widget)


def _news(result: Result) -> object:
    """What must show without delay when it changes."""
    return [(finding.code, finding.location) for finding in result.findings], bool(result.graph.nodes)


def _html(value: str = "", *, hidden: bool = False) -> ipywidgets.HTML:
    layout = ipywidgets.Layout(width="100%", margin="0", display="none" if hidden else None)
    return ipywidgets.HTML(value, layout=layout)


def _close(widget: ipywidgets.Widget) -> None:
    for each in (widget, widget.layout, getattr(widget, "style", None)):
        if each is not None:
            each.close()
