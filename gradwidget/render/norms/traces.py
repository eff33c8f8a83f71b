"""The lines, the marks for gaps and the heatmap, as plotly traces in plain dicts."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradwidget.render import palette
from gradwidget.render.norms.thinning import GAPS, Kept, line_rows
from gradwidget.result import NO_GRADIENT

Json = dict[str, Any]

LOSS_AXIS, NORM_AXIS, GAP_AXIS, HEAT_AXIS = "y", "y2", "y3", "y4"

_DOTTED_POINTS = 40
_GAP_SYMBOLS = ("line-ew-open", "circle-open", "x-thin-open")
_GAP_GLYPHS = ("–", "0", "×")
_GAP_COLOURS = (palette.RULE, palette.ZERO, palette.FAULT)
_DASHES = ("solid", "dash", "dot")


def line(values: NDArray[Any], iterations: NDArray[np.int64], kept: Kept, column: int, digits: int) -> Json:
    rows = line_rows(kept, column) or [-1]  # an empty trace would lose its legend entry
    # A point with a break on both sides would be invisible in a bare line.
    padded = [-1, *rows, -1]
    has_lone_point = any(before == after == -1 for before, after in zip(padded, padded[2:], strict=False))
    is_sparse = len(rows) <= _DOTTED_POINTS or has_lone_point
    return {
        "x": [None if row < 0 else step for row, step in zip(rows, iterations[rows].tolist(), strict=True)],
        "y": [
            None if row < 0 else float(f"{value:.{digits}g}")
            for row, value in zip(rows, values[rows].tolist(), strict=True)
        ],
        "mode": "lines+markers" if is_sparse else "lines",
    }


def gap_marks(iterations: NDArray[np.int64], kept: Kept, column: int) -> list[Json]:
    """One trace for each kind of gap."""
    return [{"x": iterations[rows[:, column][rows[:, column] >= 0]].tolist()} for rows in kept.gaps]


def series_styles(slot: int | None) -> list[Json]:
    """What to add to a line and to its `gap_marks`, for the total or for the parameter in a slot."""
    colour = palette.INK if slot is None else palette.SERIES[slot]
    dash = "solid" if slot is None else _DASHES[slot // 2]
    stroke = {
        "type": "scatter",
        "yaxis": NORM_AXIS,
        "line": {"color": colour, "width": 2 if slot is None else 1.5, "dash": dash},
        "marker": {"size": 4},
        "hovertemplate": "%{fullData.name}<br>iteration %{x}: %{y:.3~g}<extra></extra>",
    }
    # Each series sits at its own height within a gap's row, so that none hides another.
    offset = 0.0 if slot is None else 0.11 * (slot // 2 + 1) * (-1) ** slot
    marks = [
        {
            "type": "scatter",
            "yaxis": GAP_AXIS,
            "y0": level + offset,
            "dy": 1e-9,  # plotly takes a step of 0 for 1
            "mode": "markers",
            "showlegend": False,
            "marker": {"symbol": symbol, "color": colour, "size": 7, "line": {"width": 1.5}},
            "hovertemplate": f"%{{fullData.name}}<br>iteration %{{x}}: {gap}<extra></extra>",
        }
        for level, (gap, symbol) in enumerate(zip(GAPS, _GAP_SYMBOLS, strict=True))
    ]
    return [stroke, *marks]


def heatmaps(peaks: NDArray[np.float64], edges: Sequence[float], domain: Sequence[float]) -> list[Json]:
    """Norms on a log scale and, in the cells that this leaves empty, the three kinds of gap."""
    drawn = np.isfinite(peaks) & (peaks > 0)
    exponents = np.log10(np.where(drawn, peaks, 1)).round(2)
    gaps = np.select([peaks == NO_GRADIENT, peaks == 0], [0, 1], 2)
    common = {"type": "heatmap", "yaxis": HEAT_AXIS, "x": list(edges), "ygap": 1, "hoverongaps": False}
    traces = []
    if drawn.any():
        low = math.floor(exponents[drawn].min())
        high = max(low + 1, math.ceil(exponents[drawn].max()))
        ticks = list(range(low, high + 1, -(-(high - low) // 4)))
        colorbar = {
            "tickvals": ticks,
            "ticktext": [f"1e{tick}" if abs(tick) > 3 else f"{10.0**tick:g}" for tick in ticks],
            "y": sum(domain) / 2,
            "len": domain[1] - domain[0],
            "x": 1,
            "ypad": 6,
            "thickness": 10,
            "outlinewidth": 0,
        }
        traces.append(
            {
                **common,
                "z": _masked(exponents, drawn),
                "text": [[f"{peak:.3g}" for peak in row] for row in np.where(drawn, peaks, 0).tolist()],
                "zmin": low,
                "zmax": high,
                "colorscale": [[stop / 2, colour] for stop, colour in enumerate(palette.RAMP)],
                "colorbar": colorbar,
                "hovertemplate": "%{y}<br>iteration %{x:.0f}: %{text}<extra></extra>",
            }
        )
    for level, (gap, glyph, colour) in enumerate(zip(GAPS, _GAP_GLYPHS, _GAP_COLOURS, strict=True)):
        cells = ~drawn & (gaps == level)
        if not cells.any():
            continue
        trace = {
            **common,
            "z": _masked(gaps, cells),
            "colorscale": [[0, colour], [1, colour]],
            "showscale": False,
            "hovertemplate": f"%{{y}}<br>iteration %{{x:.0f}}: {gap}<extra></extra>",
        }
        if peaks.shape[1] <= _DOTTED_POINTS:
            text = np.where(cells, glyph, "").tolist()
            trace |= {"text": text, "texttemplate": "%{text}", "textfont": {"size": 10}}
        traces.append(trace)
    return traces


def gap_key(peaks: NDArray[np.float64]) -> list[Json]:
    """Legend entries for the kinds of gap that the heatmap has."""
    found = ((peaks == NO_GRADIENT).any(), (peaks == 0).any(), not np.isfinite(peaks).all())
    return [
        {
            "type": "scatter",
            "x": [None],
            "y": [None],
            "yaxis": HEAT_AXIS,
            "legend": "legend2",
            "mode": "markers",
            "name": name,
            "marker": {"symbol": "square", "size": 11, "color": colour},
        }
        for name, colour, is_found in zip(GAPS, _GAP_COLOURS, found, strict=True)
        if is_found
    ]


def _masked(values: NDArray[Any], mask: NDArray[np.bool_]) -> list[list[float | None]]:
    return [
        [value if shown else None for value, shown in zip(row, shows, strict=True)]
        for row, shows in zip(values.tolist(), mask.tolist(), strict=True)
    ]
