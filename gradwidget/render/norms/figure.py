"""The norms view: the loss, the norms, their gaps and a heatmap, one above another on one time axis."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from gradwidget.render import palette
from gradwidget.render.labels import abbreviate, plotly_text
from gradwidget.render.norms import layers, thinning, traces
from gradwidget.render.norms.traces import GAP_AXIS, HEAT_AXIS, LOSS_AXIS, NORM_AXIS
from gradwidget.result import NormHistory, Result

Json = dict[str, Any]

_TOTAL_BUCKETS = 400
_HEAT_CELLS = 3000
# All the parameters' lines together get this many buckets, which bounds the size of a saved output.
_SERIES_BUCKETS = 10_000
_MARKED_FINDINGS = 5
_OPENING_LINES = 3
_HEADING = 30
_MARGIN = {"l": 60, "r": 60, "t": 28, "b": 44}


def norms_part(result: Result) -> Json:
    history = result.norms
    silent = {row.name for row in result.parameters if row.gradient == "none"}
    frozen = silent & {row.name for row in result.parameters if not row.requires_grad}
    columns = [column for column, name in enumerate(history.names) if name not in frozen]
    if not len(history.iterations):
        return {"message": _why_empty(result)}
    if not columns:
        return {"message": "No parameter is trainable, so there are no gradient norms."}
    groups = layers.group(history.names, columns)
    groups = layers.set_apart(groups, {column for column in columns if history.names[column] in silent})
    series = _series(history, groups)
    opening = [line["name"] for line in series]
    if len(opening) > len(palette.SERIES):
        named = set(result.findings[0].parameters if result.findings else ())
        opening = [name for name in opening if name in named][:_OPENING_LINES]
    return {
        "figure": _figure(result, groups, any(marks["x"] for line in series for marks in line["traces"][1:])),
        "series": series,
        "styles": [traces.series_styles(slot) for slot in range(len(palette.SERIES))],
        "opening": opening,
        "outline": {
            "type": "rect",
            "xref": "paper",
            "yref": HEAT_AXIS,
            "x0": 0,
            "x1": 1,
            "line": {"color": palette.SELECTED, "width": 2},
        },
        "caption": _caption(result, len(columns), len(groups)),
    }


def _series_buckets(parameters: int) -> int:
    return min(150, max(4, _SERIES_BUCKETS // parameters))


def _heat_buckets(groups: int) -> int:
    return min(150, _HEAT_CELLS // groups)


def _series(history: NormHistory, groups: Sequence[layers.Layer]) -> list[Json]:
    layer_of = {column: index for index, layer in enumerate(groups) for column in layer.columns}
    edges = thinning.bucket_edges(history.iterations, _series_buckets(len(layer_of)))
    kept = thinning.keep_norms(history.values, edges)
    series = []
    for column, layer in sorted(layer_of.items()):
        name = history.names[column]
        line = traces.line(history.values[:, column], history.iterations, kept, column, digits=3)
        parts = [line, *traces.gap_marks(history.iterations, kept, column)]
        label = {"name": plotly_text(abbreviate(name, 40))}
        series.append({"name": name, "layer": layer, "traces": [part | label for part in parts]})
    return series


def _figure(result: Result, groups: Sequence[layers.Layer], has_gaps: bool) -> Json:
    history, iterations = result.norms, result.norms.iterations
    heights = {
        NORM_AXIS: 170,
        GAP_AXIS: 60 if has_gaps else 0,
        LOSS_AXIS: 70 if history.has_loss.any() else 0,
        HEAT_AXIS: max(60, 14 * len(groups)),
    }
    domains, height = _stack({axis: height for axis, height in heights.items() if height})
    edges = thinning.bucket_edges(iterations, _TOTAL_BUCKETS)
    totals = history.totals()
    kept = thinning.keep_norms(totals[:, None], edges)
    total = [traces.line(totals, iterations, kept, 0, digits=5), *traces.gap_marks(iterations, kept, 0)]
    data = [
        {**look, **trace, "name": "total"}
        for look, trace in zip(traces.series_styles(None), total, strict=True)
        if trace["x"] or look["yaxis"] == NORM_AXIS
    ]
    if LOSS_AXIS in domains:
        data += _loss_traces(history, edges)
    heat_edges = thinning.bucket_edges(iterations, _heat_buckets(len(groups)))
    peaks = layers.peaks(history.values, groups, heat_edges)
    bounds = [*(iterations[heat_edges[:-1]] - 0.5).tolist(), int(iterations[-1]) + 0.5]
    data += traces.heatmaps(peaks, bounds, domains[HEAT_AXIS]) + traces.gap_key(peaks)
    # Plotly leaves out an axis that no trace uses, and the parameters' traces come and go.
    data += [
        {"type": "scatter", "yaxis": axis, "x": [None], "y": [None], "showlegend": False} for axis in domains
    ]
    layout = _layout(domains, height, bounds, [plotly_text(layer.label) for layer in groups])
    line = {"color": palette.FAULT, "width": 1, "dash": "dot"}
    layout["shapes"] = [
        {"type": "line", "yref": f"{axis} domain", "x0": step, "x1": step, "y0": 0, "y1": 1, "line": line}
        for step in _marked_iterations(result)
        for axis in domains
    ]
    if has_gaps:
        # Shaded, so that the strip does not read as the foot of the log scale.
        band = {"xref": "paper", "yref": f"{GAP_AXIS} domain", "x0": 0, "x1": 1, "y0": 0, "y1": 1}
        shade = {"type": "rect", "layer": "below", "fillcolor": palette.WELL, "line": {"width": 0}}
        layout["shapes"].append(band | shade)
    return {"data": data, "layout": layout}


def _marked_iterations(result: Result) -> list[int]:
    """Where findings were first seen. A fault that was there from the start needs no mark."""
    first, last = result.norms.iterations[[0, -1]]
    steps = {finding.iteration or 0 for finding in result.findings[:_MARKED_FINDINGS]}
    return sorted(step for step in steps if first < step <= last)


def _loss_traces(history: NormHistory, edges: thinning.Rows) -> list[Json]:
    kept = thinning.keep_losses(history.losses, history.has_loss, edges)
    line = traces.line(history.losses, history.iterations, kept, 0, digits=5)
    (broken,) = traces.gap_marks(history.iterations, kept, 0)
    stroke, *_, marks = traces.series_styles(None)
    loss = {"name": "loss", "yaxis": LOSS_AXIS, "showlegend": False}
    stroke |= {"line": {"color": palette.MUTED, "width": 1.5}}
    stroke |= {"hovertemplate": "iteration %{x}: loss %{y:.5~g}<extra></extra>"}
    marks |= {"y0": max((y for y in line["y"] if y is not None), default=0)}
    marks["marker"]["color"] = palette.FAULT
    loss_marks = {"name": "loss is NaN or inf", "yaxis": LOSS_AXIS, "showlegend": True}
    marks |= {"hovertemplate": "iteration %{x}: loss is NaN or inf<extra></extra>"}
    return [stroke | line | loss, *([marks | broken | loss_marks] if broken["x"] else [])]


def _stack(heights: dict[str, int]) -> tuple[dict[str, list[float]], int]:
    """Each axis's share of the plot's height, from the top down. The gaps sit close under their norms."""
    spans: dict[str, tuple[int, int]] = {}
    depth = 0
    for axis, height in heights.items():
        depth += 0 if not spans else 14 if axis == GAP_AXIS else _HEADING + 6
        spans[axis] = (depth + height, depth)
        depth += height
    return {axis: [round(1 - end / depth, 4) for end in span] for axis, span in spans.items()}, depth


def _layout(domains: dict[str, list[float]], height: int, bounds: list[float], labels: list[str]) -> Json:
    grid = {"gridcolor": palette.RULE, "zeroline": False, "automargin": True, "fixedrange": True}
    axes: dict[str, Json] = {
        NORM_AXIS: {"type": "log", "tickformat": ".4~g", "nticks": 6},
        GAP_AXIS: {"range": [-0.5, 2.5], "tickvals": [0, 1, 2], "ticktext": thinning.GAPS},
        LOSS_AXIS: {"nticks": 4, "exponentformat": "e"},
        HEAT_AXIS: {
            "range": [len(labels) - 0.5, -0.5],
            "tickvals": list(range(len(labels))),
            "ticktext": labels,
            "tickfont": {"family": palette.MONOSPACE, "size": 10},
            "showgrid": False,
            "ticks": "",
        },
    }
    headings = {
        NORM_AXIS: "Gradient norm (log scale)",
        LOSS_AXIS: "Loss",
        HEAT_AXIS: "Gradient norm by layer",
    }
    legend = {"orientation": "h", "yanchor": "bottom", "itemclick": False, "itemdoubleclick": False}
    return {
        "height": height + _MARGIN["t"] + _MARGIN["b"] + 40,
        "margin": _MARGIN,
        "paper_bgcolor": palette.PAPER,
        "plot_bgcolor": palette.PAPER,
        "font": {"family": palette.SANS, "size": 11, "color": palette.MUTED},
        "hovermode": "closest",
        "hoverlabel": {"bgcolor": palette.PAPER, "bordercolor": palette.IDLE, "font": {"color": palette.INK}},
        "showlegend": True,
        "legend": {**legend, "x": 0, "y": 1 + 24 / height},
        "legend2": {**legend, "x": 1, "xanchor": "right", "y": domains[HEAT_AXIS][1]},
        "uirevision": "kept",
        "annotations": [
            {
                "text": f"<b>{heading}</b>",
                "xref": "paper",
                "yref": "paper",
                "x": 0,
                "y": domains[axis][1],
                "xanchor": "left",
                "yanchor": "bottom",
                "showarrow": False,
                "font": {"size": 12, "color": palette.INK},
            }
            for axis, heading in headings.items()
            if axis in domains
        ],
        "xaxis": {
            "title": {"text": "iteration", "standoff": 6},
            "anchor": HEAT_AXIS,
            "range": [bounds[0], bounds[-1]],
            "showgrid": False,
            "zeroline": False,
            "tickformat": ",d",
            **({"dtick": 1} if bounds[-1] - bounds[0] <= 12 else {}),
        },
        **{f"yaxis{axis[1:]}": {**grid, **axes[axis], "domain": domain} for axis, domain in domains.items()},
    }


def _caption(result: Result, parameters: int, groups: int) -> str:
    history = result.norms
    sentences = ["Drag to zoom in, and double-click to zoom out."]
    if _marked_iterations(result):
        sentences.append("A dotted line marks where a finding was first seen.")
    if len(history.iterations) > min(_series_buckets(parameters), _heat_buckets(groups)):
        sentences.append(
            "Thinned for drawing: lines keep the highest and the lowest value of each stretch, and the "
            "heatmap the highest. report.grad_norms has the numbers."
        )
    if history.merged_rows:
        last = history.iterations[history.merged_rows - 1]
        sentences.append(
            f"Up to iteration {last:,}, only the extremes were kept, so totals there are bounds."
        )
    return " ".join(sentences)


def _why_empty(result: Result) -> str:
    if result.ending == "running":
        return "Gradient norms appear after the first iteration."
    if result.ending == "inspected":
        return "Nothing was run, so there is no history of gradient norms."
    return "No backward pass finished, so there are no gradient norms."
