"""The report for a viewer that runs no scripts: the verdict, a picture of the graph and the table."""

from __future__ import annotations

import base64

from gradwidget.render import markup
from gradwidget.render.graph.atlas import Atlas
from gradwidget.render.graph.picture import svg
from gradwidget.render.parts import guarded_html
from gradwidget.result import Result


def plain_html(result: Result, atlas: Atlas) -> str:
    """While the cell runs, only the verdict: the rest would be sent again with every update."""
    content = guarded_html("verdict", lambda: markup.plain_verdict(result))
    if result.ending != "running":
        content += guarded_html("graph", lambda: _picture(result, atlas))
        content += guarded_html("table", lambda: markup.plain_table(result))
    # The classes keep MathJax away from dollar signs in the user's names.
    return f'<div class="tex2jax_ignore mathjax_ignore">{content}</div>'


def _picture(result: Result, atlas: Atlas) -> str:
    if not result.graph.nodes:
        return ""
    data = base64.b64encode(svg(atlas.opening(result)).encode()).decode()
    alt = "The computation graph, from the parameters down to the loss"
    return f'<p><img src="data:image/svg+xml;base64,{data}" alt="{alt}" style="max-width:100%"></p>'
