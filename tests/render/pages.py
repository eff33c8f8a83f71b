"""Opens pages in the browser without a server, and reads the data that they carry."""

from __future__ import annotations

import base64
import gzip
import json
import re

from playwright.sync_api import Expect, Page

from gradwidget.render.panel import Panel

expect = Expect()
expect.set_options(timeout=30_000)

ORIGIN = "http://localhost:1"
"""Never contacted: `serve` answers for it inside the browser."""


def serve(page: Page, html: str) -> None:
    page.route(f"{ORIGIN}/", lambda route: route.fulfill(body=html, content_type="text/html; charset=utf-8"))
    page.goto(f"{ORIGIN}/")


def feed_data(html: str, name: str):
    packed = re.search(f'data-gradwidget-feed="{name}" data-packed="([^"]*)"', html)[1]
    return json.loads(gzip.decompress(base64.b64decode(packed)))


def panel_html(panel: Panel) -> str:
    return "".join(child.value for child in panel.widget.children)


_MIRROR = """children => children.forEach(([html, classes], index) => {
    const root = document.querySelector('.gradwidget-panel');
    const node = root.children[index] ?? root.appendChild(document.createElement('div'));
    node.className = classes;
    if (html !== null) node.innerHTML = html;
})"""


class WidgetHost:
    """Does with a panel's HTML widgets what a notebook does: puts each new value into the document."""

    def __init__(self, page: Page, panel: Panel, rewrite=lambda html: html) -> None:
        self.page, self.panel, self._rewrite = page, panel, rewrite
        self.frame = page.frame_locator("iframe")
        self._sent: dict[int, str] = {}
        serve(page, '<!doctype html><body><div class="gradwidget-panel"></div>')
        self.sync()

    def sync(self, *, without_plotly: bool = False) -> None:
        children = []
        for index, child in enumerate(self.panel.widget.children):
            if without_plotly and 'feed="plotly"' in child.value:
                continue
            is_new = self._sent.get(index) != child.value
            self._sent[index] = child.value
            children.append((self._rewrite(child.value) if is_new else None, " ".join(child._dom_classes)))
        self.page.evaluate(_MIRROR, children)
