"""The figures that the panel opens on, as plotly Figures."""

from __future__ import annotations

from typing import Any

import plotly.graph_objects as go

from gradwidget.render.graph import drawing
from gradwidget.render.graph.atlas import Atlas, why_empty
from gradwidget.render.graph.layout import lay_out
from gradwidget.render.norms.figure import norms_part
from gradwidget.result import Result


def graph_figure(result: Result) -> go.Figure:
    if not result.graph.nodes:
        return _message(why_empty(result))
    scene = Atlas().opening(result)
    figure = drawing.blank_figure(scene, lay_out(scene))
    boxes = figure["data"][-1]
    boxes["text"], boxes["hovertext"] = drawing.words(scene)
    return _figure(figure["data"], drawing.COMMON_LAYOUT | figure["layout"])


def norms_figure(result: Result) -> go.Figure:
    part = norms_part(result)
    if "message" in part:
        return _message(part["message"])
    opening = set(part["opening"])
    lines = (line for line in part["series"] if line["name"] in opening)
    traces = [
        look | trace
        for looks, line in zip(part["styles"], lines, strict=False)
        for look, trace in zip(looks, line["traces"], strict=True)
        if trace["x"]
    ]
    return _figure(part["figure"]["data"] + traces, part["figure"]["layout"])


def _figure(data: list[dict[str, Any]], layout: dict[str, Any]) -> go.Figure:
    return go.Figure(data, {**layout, "template": {}})


def _message(text: str) -> go.Figure:
    hidden = {"visible": False}
    note = {"text": text, "showarrow": False, "xref": "paper", "yref": "paper", "x": 0.5, "y": 0.5}
    return _figure([], {"xaxis": hidden, "yaxis": hidden, "annotations": [note], "height": 220})
